"""Which of a config's entries say how a model is made."""

from typing import Any

from lesionkit.workflows.config import Config
from lesionkit.workflows.overrides import WITHOUT_EFFECT_ON_RESULTS, is_plain


def result_settings(config: Config) -> dict[str, Any]:
    """The settings that can change what is learnt or predicted."""
    plain = (k for k, value in config.raw.items() if isinstance(value, str | int | float | list) and is_plain(value))
    return {name: config.raw[name] for name in (*plain, "fixed_ranges") if name not in WITHOUT_EFFECT_ON_RESULTS}


def swapped_components(config: Config) -> dict[str, Any]:
    """The parts of training that overlays have replaced, as written."""
    names = config.needs("train", "dataset", "task", "pretraining", "learner") - {
        *WITHOUT_EFFECT_ON_RESULTS,
        *result_settings(config),
    }
    own = {name: _of_recipe(config.raw[name]) for name in sorted(names)}
    return {name: value for name, value in own.items() if value != _of_recipe(config.defaults.get(name))}


def _of_recipe(content: Any) -> Any:
    """Without what tracking adds, and without lists of cases, which count as data."""
    if isinstance(content, list):
        tracking = [item for item in content if isinstance(item, dict) and item.get("_target_") == "MLFlowHandler"]
        return [_of_recipe(item) for item in content if item not in tracking]
    if not isinstance(content, dict):
        return content
    return {key: [] if key == "data" else _of_recipe(value) for key, value in content.items()}
