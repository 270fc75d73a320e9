"""What every learner is given, and what it gives back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from lesionkit.compute.evaluator import CropEvaluator
from lesionkit.imaging.dataset import CropDataset
from lesionkit.spec.declaration import Declaration
from lesionkit.spec.names import Spec
from lesionkit.spec.record import Calibration, TrainingSummary
from torch import nn


@dataclass(frozen=True)
class Fitted:
    network: nn.Module
    spec: Spec
    """Builds a network that takes this one's weights."""
    training: TrainingSummary
    calibration: Calibration | None = None
    class_weights: Sequence[float] | None = None
    """Weights that still skew its probabilities, if any do."""
    has_outside_weights: bool = False
    """Whether weights were loaded into it from a source that we know nothing of."""
    held_out: Mapping[str, np.ndarray] | None = None
    """From a learner with no validation split: probabilities for training cases, each from a fit that lacked it."""


@dataclass(frozen=True)
class Assignment:
    """One model to fit. The test cases are not here, so no learner can see them."""

    train: CropDataset
    val: CropDataset
    declaration: Declaration
    """With its covariates fitted to `train`."""
    seed: int
    """For all that is random in this model."""
    part: str
    folder: Path
    """Where an unfinished fit may keep its state."""
    run_key: str | None
    """What ties that state to this run. None where MONAI drives the trainer itself, and nothing resumes."""
    overwrite: bool
    start: Callable[[nn.Module], None]
    """Gives a new network the weights of the models that it builds on."""
    evaluator: Callable[[nn.Module, CropDataset], CropEvaluator]
    keep: Callable[[Fitted], None]
    """Stores the result, and tests it."""
    later: int = 0
    """How many of the study's models come after it."""


@dataclass(frozen=True)
class Cost:
    seconds: float = 0.0
    gb: float = 0.0


Opening = Callable[[], AbstractContextManager[Assignment]]
"""Takes a model's folder, for as long as that model is being fitted."""


class Learner(ABC):
    name: str
    validates = True
    """Whether some of the patients outside the test are held back for it, as `val`."""
    deadline = math.inf
    """On the monotonic clock. A long fit gives up then, with a `UserError`."""

    def cost(self, trial: Assignment, cases: int, trained: int, models: int) -> Cost:
        """Of `models` that are each fitted to `trained` of all the `cases`. `trial` has a few of those, to time."""
        return Cost()

    def prepare(self) -> None:  # noqa: B027
        """Fetch what it needs, before the scans are read."""

    @abstractmethod
    def fit(self, assignment: Assignment) -> Fitted: ...

    def fit_each(self, openings: Sequence[Opening]) -> None:
        """The models of a study."""
        for opening in openings:
            with opening() as assignment:
                assignment.keep(self.fit(assignment))
