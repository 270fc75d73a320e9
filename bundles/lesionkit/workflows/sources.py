"""Trained models that a training builds on: stage 1, or the start of a fine-tuning."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from lesionkit.errors import UserError, listing
from lesionkit.model_files import RECORD
from lesionkit.models import TrainedModel, find_model
from lesionkit.networks.head import find_head
from lesionkit.workflows.cohort import Cohort
from lesionkit.workflows.config import Config
from lesionkit.workflows.seen import seen_cases

logger = logging.getLogger(__name__)


class Source:
    """A folder of trained models. `part` says which split one is wanted for: `fold_2`, or `domain_3T`."""

    name = "the source model"
    fixes_split = False
    """Whether the training adopts the folds and validation patients of this source."""

    def __init__(self, folder: str | Path) -> None:
        self.folder, self.in_study = Path(folder), False

    def advice(self, part: str) -> str:
        """What to do when the model for `part` is missing or unfit."""
        raise NotImplementedError

    def load_into(self, network: nn.Module, model: TrainedModel, config: Config) -> None:
        raise NotImplementedError

    def require_fit(self, part: str) -> None:
        """Refuse a model that is there, but not worth building on."""

    def model(self, part: str) -> TrainedModel:
        """The model of that part or the folder's own: the one trained for this fold.

        Of two such, a study takes the study's and a single training the single one, whichever finished last.
        """
        places = (self.folder / part, self.folder) if self.in_study else (self.folder, self.folder / part)
        found = [find_model(one, "single") for one in places if (one / RECORD).is_file()]
        if found:
            return max(found, key=lambda model: model.record["part"] == part)
        raise UserError(f"{self.name.capitalize()} is missing: {self.folder / part} has no model. {self.advice(part)}")

    def require_unseen(self, part: str, tested: Cohort) -> None:
        model = self.model(part)
        if seen := seen_cases(model, tested):
            raise UserError(
                f"{self.name.capitalize()} in {model.folders[0]} was trained on the patients of {len(seen)} test "
                f"case(s), so the scores would be too good:{listing(seen, 5)}\n{self.advice(part)}"
            )


def adopt_settings(config: Config, part: str, in_study: bool) -> Config:
    """Take each source's network and crop settings, unless they were set to something else on purpose."""
    adopted: dict[str, Any] = {}
    for source in (sources := tuple(filter(None, config["sources"]))):
        source.in_study = in_study
        model = source.model(part)
        logger.info("Building on %s, in %s.", source.name, model.folders[0])
        theirs = model.record["settings"]
        for name in sorted(
            (config.needs("network_def", "preprocessing") & theirs.keys()) - {"classes", "min_extent_mm"}
        ):
            if config[name] not in (theirs[name], config.defaults.get(name)):
                raise UserError(
                    f"{name} is {config[name]} here, but {source.name} was trained with {theirs[name]}. "
                    "Leave it out, or train both with the same overlays."
                )
            if config[name] != theirs[name]:
                adopted[name] = theirs[name]
    if adopted:
        logger.info(
            "Adopted from the trained model: %s", ", ".join(f"{name} {value}" for name, value in adopted.items())
        )
    return config.changed(**adopted, sources=sources)


def _head(network: nn.Module, config: Config) -> nn.Linear | None:
    return find_head(network.eval(), config["train::dataset"][0]["image"][None].to(config["device"]))


def copy_all_but_head(weights: Mapping[str, Any], network: nn.Module, config: Config) -> None:
    head = _head(network, config)
    prefix = next((f"{name}." for name, module in network.named_modules() if module is head), "layout")
    fresh = {name: value for name, value in network.state_dict().items() if name.startswith(prefix) or name == "layout"}
    network.load_state_dict({**weights, **fresh}, strict=True)


class FineTuning(Source):
    """Start from the weights in `folder`. If the classes differ, the last layer starts afresh."""

    name = "the initial model"

    def __init__(self, folder: str | Path) -> None:
        path = Path(folder)
        if not (path / RECORD).is_file() and (path / "models").is_dir():
            path /= "models"
        super().__init__(path.parent if path.is_file() else path)

    def advice(self, part: str) -> str:
        return "Give --initial_model the folder of one model (such as models/fold_0) that never saw the test patients."

    def load_into(self, network: nn.Module, model: TrainedModel, config: Config) -> None:
        weights = model.weights()
        first = "members.0."
        if any(name.startswith(first) for name in weights):  # A packed ensemble.
            weights = {name.removeprefix(first): value for name, value in weights.items() if name.startswith(first)}
        classes: Sequence[str] = config["task"].classes
        try:
            if list(classes) == model.classes:
                network.load_state_dict(weights, strict=True)
                _undo_calibration(network, model, config)
            else:
                copy_all_but_head(weights, network, config)
        except (RuntimeError, ValueError):
            raise UserError(
                f"The weights in {model.folders[0]} do not fit this network. Give the overlays of their training."
            ) from None


def _undo_calibration(network: nn.Module, model: TrainedModel, config: Config) -> None:
    """The old cohort's prior is in the head's bias, and would be corrected for a second time."""
    if (calibration := model.record.get("calibration")) and (head := _head(network, config)):
        head.bias.data -= head.bias.new_tensor(calibration["prior_shift"])
