"""Trained models that a training builds on: stage 1, or the start of a fine-tuning."""

import copy
from abc import ABC, abstractmethod
from pathlib import Path

from lesionkit.errors import UserError
from lesionkit.learners.gradient.outside_weights import HUB
from lesionkit.models import TrainedModel, find_model
from lesionkit.networks.fusion import image_network
from lesionkit.networks.head import copy_all_but_head, find_head
from lesionkit.spec.declaration import Declaration
from lesionkit.spec.storage import RECORD, WEIGHTS
from torch import Tensor, nn


class Source(ABC):
    """A folder of trained models. `part` says which split one is wanted for: `fold_2`, or `domain_3T`."""

    name: str
    fixes_split = False
    """Whether the training adopts the folds and validation patients of this source."""
    also_fixes: frozenset[str] = frozenset()
    """Settings that it passes on, beside those of the network and the crop."""
    may_differ = frozenset({"optional_sequences", "covariates"})

    def __init__(self, folder: str | Path) -> None:
        self.folder, self.in_study = Path(folder), False

    @abstractmethod
    def advice(self, part: str) -> str:
        """What to do when the model for `part` is missing or unfit."""

    @abstractmethod
    def load_into(self, network: nn.Module, model: TrainedModel, declaration: Declaration, image: Tensor) -> None:
        """`declaration` describes `network`, and `image` is one crop that it takes."""

    def require_fit(self, part: str) -> None:  # noqa: B027
        """Refuse a model that is there, but not worth building on."""

    def for_run(self, study: str | None) -> "Source":
        result = copy.copy(self)
        result.in_study = study is not None
        return result

    def keeping_split(self) -> "Source":
        result = copy.copy(self)
        result.fixes_split = True
        return result

    def holds_models(self) -> bool:
        return (self.folder / RECORD).is_file() or any(self.folder.glob(f"*/{RECORD}"))

    def model(self, part: str) -> TrainedModel:
        """The model of that part or the folder's own: the one trained for this fold.

        Of two such, a study takes the study's and a single training the single one, whichever finished last.
        """
        places = (self.folder / part, self.folder) if self.in_study else (self.folder, self.folder / part)
        if found := [find_model(one, "single") for one in places if (one / RECORD).is_file()]:
            return max(found, key=lambda model: model.record.part == part)
        raise UserError(f"{self.name.capitalize()} is missing: {self.folder / part} has no model. {self.advice(part)}")

    def any_model(self, part: str) -> TrainedModel:
        """That of `part`, or else another of its study, which has the same settings."""
        siblings = sorted(file.parent.name for file in self.folder.glob(f"{part.partition('_')[0]}_*/{RECORD}"))
        return self.model(siblings[0] if self.in_study and siblings and part not in siblings else part)


class FineTuning(Source):
    """Start from the weights in `folder`. If the classes or covariates differ, the last layer starts afresh."""

    name = "the initial model"
    also_fixes = frozenset({"covariates"})

    def __init__(self, folder: str | Path) -> None:
        path = Path(folder)
        if not (path / RECORD).is_file() and (path / "models").is_dir():
            path /= "models"
        super().__init__(path.parent if path.is_file() else path)

    def advice(self, part: str) -> str:
        if not self.holds_models():
            return "Give --initial_model the folder of one model (such as models/fold_0), a weights file, or hf:NAME."
        return "Give --initial_model the folder of one model (such as models/fold_0) that never saw the test patients."

    def load_into(self, network: nn.Module, model: TrainedModel, declaration: Declaration, image: Tensor) -> None:
        weights = _inside(model.weights(), "members.0.")  # Of a packed ensemble.
        theirs = model.declaration
        try:
            if declaration.classes != theirs.classes or _encoding(declaration) != _encoding(theirs):
                copy_all_but_head(
                    _inside(weights, "network.") if theirs.covariates else weights, image_network(network), image
                )
                return
            network.load_state_dict(weights, strict=True)
        except (RuntimeError, ValueError):
            raise UserError(
                f"The weights in {model.folders[0]} do not fit this network. Give the overlays of their training."
            ) from None
        # The old cohort's prior is in the head's bias, and would be corrected for a second time.
        if (calibration := model.record.calibration) and (head := find_head(network, image)):
            head.bias.data -= head.bias.new_tensor(calibration.prior_shift)


def is_outside(initial_model: str | Path) -> bool:
    """Whether it names bare weights, and not a model with its record."""
    path = Path(initial_model)
    if str(initial_model).startswith(HUB):
        return True
    if path.is_dir() or (path.name == WEIGHTS and path.with_name(RECORD).is_file()):
        return False
    return path.suffix in (".pt", ".pth", ".safetensors") or (path.is_file() and not FineTuning(path).holds_models())


def _inside(weights: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)} or weights


def _encoding(declaration: Declaration) -> list[tuple[str, list[str]]]:
    return [
        (one.name, [one.levels[place].casefold() for place in one.trained_levels]) for one in declaration.covariates
    ]
