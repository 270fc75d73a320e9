"""What a bundle's network is for. The workflows are the same for all bundles, and ask their task for the rest."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from lesionkit.cohort.case import Case
from lesionkit.compute.evaluator import CropEvaluator
from lesionkit.imaging.facts import Facts
from lesionkit.learners.learner import Fitted
from lesionkit.spec.record import ModelRecord


@dataclass
class Predictions:
    table: pd.DataFrame
    """One row a case, starting with `case_id`."""
    embeddings: pd.DataFrame | None = None
    """What the head saw, indexed by case id."""


class Task(ABC):
    classes: Sequence[str] = ()
    """Empty for a task that needs no labels."""
    folders: Sequence[str] = ()
    """What `predict` writes in `output_dir`."""

    @abstractmethod
    def read_label(self, row: Mapping[str, str]) -> str | None: ...

    def exclusion(self, case: Case, facts: Facts) -> str | None:
        """Why a sound case is not trained on, if it is not."""
        return None

    @abstractmethod
    def concluded(
        self, record: ModelRecord, fitted: Fitted, training: Sequence[Case], validator: CropEvaluator
    ) -> ModelRecord:
        """`record` with what the task decides from the training and validation cases."""

    @abstractmethod
    def predict(
        self, evaluator: CropEvaluator, operating_point: Sequence[float], output_dir: Path | None = None
    ) -> Predictions:
        """With `output_dir`, it also writes any files that it has for each case."""

    @abstractmethod
    def score(self, table: pd.DataFrame) -> dict[str, Any]: ...

    def score_patients(self, table: pd.DataFrame) -> dict[str, Any] | None:
        """The scores with one row a patient, if those differ from the scores of the cases."""
        return None
