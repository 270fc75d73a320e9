"""What a run id is given: typed values, and ways to build what depends on the cases."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lesionkit.augmentation.perturbations import Perturbation
from lesionkit.cohort.case import Case
from lesionkit.compute.evaluator import CropEvaluator
from lesionkit.evaluation.task import Task
from lesionkit.imaging.dataset import CropDataset
from lesionkit.learners.gradient.outside_weights import OutsideWeights
from lesionkit.learners.learner import Learner
from lesionkit.models import TrainedModel
from lesionkit.spec.declaration import Declaration
from lesionkit.spec.names import Spec
from lesionkit.spec.settings import Settings
from lesionkit.workflows.sources import Source
from torch import nn

if TYPE_CHECKING:  # Plotting is imported only if a report is wanted.
    from lesionkit.report.page import Page
    from lesionkit.report.sections import ReportContent


@dataclass(frozen=True)
class Job:
    settings: Settings
    declaration: Declaration
    task: Task
    read_cases: Callable[[bool], list[Case]]
    """Takes whether to check for leaks."""
    dataset: Callable[[Sequence[Case]], CropDataset]
    report_page: Callable[["ReportContent"], "Page"]
    folders_read: Sequence[Path]


@dataclass(frozen=True)
class Recipe:
    """How a model is made, as its record and its run's identity hold that."""

    settings: Mapping[str, Any]
    components: Mapping[str, Any]
    preprocessing: Spec


@dataclass(frozen=True)
class TrainingJob(Job):
    learner: Learner
    sources: Sequence[Source]
    recipe: Recipe
    evaluator: Callable[[nn.Module, CropDataset, Perturbation | None], CropEvaluator]
    outside_weights: OutsideWeights | None = None
    forecasts: bool = True
    """Whether the run says first how long it will take."""
    choice: Mapping[str, Any] | None = None
    candidates: Mapping[str, Any] = field(default_factory=dict)
    """For `auto`: how it chose, and the scores of what it chose between."""


@dataclass(frozen=True)
class PredictionJob(Job):
    model: TrainedModel
    network: nn.Module
    evaluator: Callable[[CropDataset, Perturbation | None], CropEvaluator]
