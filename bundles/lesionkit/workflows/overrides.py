"""Checking the top-level settings, and giving each the type of its default."""

import inspect
import logging
import math
import pydoc
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from lesionkit.cohort.columns import column_name, parse_columns
from lesionkit.cohort.tables import table_file
from lesionkit.compute.devices import choose_device
from lesionkit.errors import UserError, hint
from lesionkit.imaging.prepare.step import PREPARE_MODES
from lesionkit.learners.gradient.outside_weights import HUB
from lesionkit.spec.lists import is_bracketed, words
from lesionkit.workflows.config import references
from monai.bundle import ConfigComponent

logger = logging.getLogger(__name__)

PATHS = (
    "bundle_root",
    "dataset_dir",
    "manifest",
    "model_dir",
    "output_dir",
    "cache_dir",
    "stage1_dir",
    "initial_model",
    "segmenter",
)
TRACKING = ("tracking_uri", "experiment_name", "run_name", "save_execute_config", "is_not_rank0")
"""What MONAI's `--tracking` and `MonaiAlgo` add to a config."""
WITHOUT_EFFECT_ON_RESULTS = (
    *PATHS,
    *TRACKING,
    *("device", "workers", "resident_gb", "overwrite", "checkpoint_seconds", "report", "save_crops", "skip_bad_cases"),
    *("cuda_graph", "compile_from_updates", "folds_at_once", "val_batch_size", "data_parallel", "columns", "groups"),
    *("assembly", "minutes", "cache_gb", "target_specificity"),
)

_NAME_LISTS = ("sequences", "optional_sequences", "covariates", "groups")
_SECTIONS = ("train", "validate")
_COUNTS = ("epochs", "batch_size", "val_batch_size", "val_interval", "width", "depth", "heads", "patch_size", "codes")
_NOT_NEGATIVE = ("seed", "workers", "weight_decay", "folds_at_once", "cache_gb")
_LIMITS: dict[str, tuple[Callable[[Any], bool], str]] = {
    **dict.fromkeys(_COUNTS, (lambda value: value >= 1, "at least 1")),
    **dict.fromkeys(_NOT_NEGATIVE, (lambda value: value >= 0, "at least 0")),
    **dict.fromkeys(("learning_rate", "voxel_mm", "slice_mm", "minutes"), (lambda value: value > 0, "above 0")),
    "prepare": (lambda value: value in PREPARE_MODES, "auto, always or never"),
    "layer_decay": (lambda value: 0 < value <= 1, "above 0, and at most 1"),
    "target_specificity": (lambda value: 0.5 <= value <= 0.99, "a share from 0.5 to 0.99"),
    "folds": (lambda value: value >= 2, "at least 2 (--fold all keeps no test split)"),
    "warmup": (lambda value: 0 <= value < 1, "a share of the epochs, from 0 to under 1"),
}
_YES_NO = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def is_plain(value: Any) -> bool:
    """Is it a setting's value, and not a component, reference or expression?"""
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return not isinstance(value, dict) and not (isinstance(value, str) and value.startswith(("$", "@", "%")))


def checked(raw: Mapping[str, Any], defaults: Mapping[str, Any], fixed_by_model: Mapping[str, Any]) -> dict[str, Any]:
    """`raw`, converted. `fixed_by_model` holds training's settings, which an overlay may repeat at inference."""
    used = references(dict(raw))
    for name in sorted(used - raw.keys()):
        raise UserError(f"The config refers to @{name}, but there is no such entry.{hint(name, raw)}")
    result = dict(raw)
    for name, value in raw.items():
        if name in defaults:
            _check_inside(name, value, defaults[name], raw)
            readable = is_plain(value) or name in ("columns", "fixed_ranges")
            result[name] = _converted(name, value, defaults[name]) if readable else value
        elif name in fixed_by_model:
            logger.warning("%s is ignored here: the trained model brings its own settings.", name)
        elif name not in used and name not in ("_meta_", *TRACKING) and _is_mistake(name, value, defaults, raw):
            raise UserError(f"There is no setting {name!r}.{hint(name, defaults)}")
    return result


def _is_mistake(name: str, value: Any, defaults: Mapping[str, Any], raw: Mapping[str, Any]) -> bool:
    """For a new entry that nothing refers to. Unless it is nearly one of ours, a component may be a user's run id."""
    if is_plain(value):
        return True
    return (
        not isinstance(value, list) and f"%{name}" not in str(raw) and bool(get_close_matches(name, defaults, 1, 0.8))
    )


def _check_inside(place: str, value: Any, default: Any, raw: Mapping[str, Any]) -> None:
    """Refuse a nested override that nothing takes: MONAI would ignore it, or fail once the scans are prepared."""
    if value == default or place.endswith("dataset::data") or not isinstance(value, dict | list):
        return
    ours, theirs = _entries(value), _entries(default)
    if "_target_" in ours:
        valid = None if "_disabled_" in ours else _arguments(place, ours)
    else:
        valid = list(theirs) if place in _SECTIONS else None
    for key, inner in ours.items():
        if valid is not None and key not in valid and not key.startswith("_") and f"@{place}::{key}" not in str(raw):
            raise UserError(f"{place} has no entry {key!r}.{hint(key, valid)}")
        _check_inside(f"{place}::{key}", inner, theirs.get(key), raw)


def _entries(content: Any) -> dict[str, Any]:
    pairs = enumerate(content) if isinstance(content, list) else content.items() if isinstance(content, dict) else ()
    return {str(key): value for key, value in pairs}


def _arguments(place: str, component: dict[str, Any]) -> list[str] | None:
    """The names that a component takes, or None if it takes any."""
    name = component["_target_"]
    if isinstance(name, str) and "." not in name:  # Only then is MONAI's index needed, which takes a while to make.
        name = ConfigComponent(component).resolve_module_name()
    if (target := pydoc.locate(name) if isinstance(name, str) else name) is None:
        raise UserError(f"The _target_ of {place}, {name}, was not found.")
    try:
        parameters = inspect.signature(target).parameters.values()  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    return None if any(one.kind is one.VAR_KEYWORD for one in parameters) else [one.name for one in parameters]


def _converted(name: str, value: Any, default: Any) -> Any:
    if name in PATHS:
        return _paths(name, value, default)
    if name == "device":
        return choose_device(f"cuda:{value}" if type(value) is int else str(value))
    if name == "columns":
        return parse_columns(value)
    if name == "fixed_ranges":
        return _ranges(value)
    if name in _NAME_LISTS:
        typed = words(value) if isinstance(value, str) and is_bracketed(value) else value
        return [column_name(one) for one in _as_type_of([""], typed, name) if one.strip()]
    if not is_plain(default):
        return value
    if name == "fold" and str(value).lower() == "all":
        return "all"
    if name == "operating_point":
        default = "" if isinstance(value, str) else [0.5]
    result = _as_type_of(default, value, name)
    if name in _LIMITS and not _LIMITS[name][0](result):
        raise UserError(f"{name} must be {_LIMITS[name][1]}, not {value!r}.")
    return result


def _ranges(value: Any) -> dict[str, list[float]]:
    try:
        given = yaml.safe_load("{" + value.strip("{} ").replace(":", ": ") + "}") if isinstance(value, str) else value
        ranges = {column_name(name): [float(low), float(high)] for name, (low, high) in given.items()}
        if all(-math.inf < low < high < math.inf for low, high in ranges.values()):
            return ranges
    except (AttributeError, TypeError, ValueError, yaml.YAMLError):
        pass
    raise UserError(f'fixed_ranges cannot be {value!r}. Give a rising pair for each sequence: "{{adc:[0,3000]}}".')


def _paths(name: str, value: Any, default: Any) -> Any:
    if name == "manifest" and isinstance(value, str) and (is_bracketed(value) or "," in value):
        whole = _paths("each manifest", value, default)
        pooled = [_paths("each manifest", one, default) for one in words(value)]
        is_list = is_bracketed(value) or all(table_file(one).is_file() for one in pooled)
        return pooled if is_list and not table_file(whole).is_file() else whole
    if name == "manifest" and isinstance(value, list | tuple):
        return [_paths("each manifest", one, default) for one in value]
    if value == default == "":
        return value
    if name == "segmenter" and str(value).lower() == "none":
        return ""
    if name == "initial_model" and str(value).lower().startswith(HUB):
        return HUB + str(value)[len(HUB) :].strip()
    if isinstance(value, bool | list | tuple) or value in ("", None):
        raise UserError(f"{name} needs a path, not {value!r}.")
    # MONAI's parser has turned every "#" into "::".
    return Path(str(value).replace("::", "#")).expanduser().absolute()


def _as_type_of(default: Any, value: Any, name: str) -> Any:
    if isinstance(default, list):
        if isinstance(value, str):
            value = words(value) if "," in value else [part for word in words(value) for part in word.split()]
        items = value if isinstance(value, list | tuple) else [value]
        return [_as_type_of(default[0] if default else "", item, name) for item in items]
    if isinstance(default, bool):
        if str(value).lower() not in _YES_NO:
            raise UserError(f"{name} must be true or false, not {value!r}.")
        return _YES_NO[str(value).lower()]
    if isinstance(default, int | float):
        try:
            number = float(str(value))
        except ValueError:
            number = math.nan
        if not math.isfinite(number) or (isinstance(default, int) and not number.is_integer()):
            raise UserError(f"{name} must be a {'whole ' if isinstance(default, int) else ''}number, not {value!r}.")
        return type(default)(number)
    return str(value) if isinstance(default, str) else value
