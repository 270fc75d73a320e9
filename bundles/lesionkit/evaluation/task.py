"""What a bundle's network is for. The workflows are the same for all bundles, and ask their task for the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ignite.engine import Events

from lesionkit.cohort.case import Case
from lesionkit.imaging.cache import Facts
from lesionkit.training.evaluator import CropEvaluator
from lesionkit.training.trainer import FastTrainer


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
    def finish(self, trainer: FastTrainer, validator: CropEvaluator) -> dict[str, Any]:
        """Last touches to the best weights, from validation data alone. Returns entries for model.json."""

    @abstractmethod
    def predict(
        self, evaluator: CropEvaluator, record: Mapping[str, Any], output_dir: Path | None = None
    ) -> Predictions:
        """With `output_dir`, it also writes any files that it has for each case."""

    @abstractmethod
    def score(self, table: pd.DataFrame) -> dict[str, Any]: ...


def for_each_batch(evaluator: CropEvaluator, take: Callable[[dict[str, Any]], Any]) -> list[Any]:
    """Run `evaluator`, and keep only what `take` makes of each batch's output."""
    taken = []
    with evaluator.add_event_handler(Events.ITERATION_COMPLETED, lambda: taken.append(take(evaluator.state.output))):
        evaluator.run()
    evaluator.state.batch = evaluator.state.output = None  # An engine is full of cycles, and outlives its use.
    return taken


def to_numpy(tensors: Sequence[Any]) -> np.ndarray:
    return np.concatenate([tensor.detach().double().cpu().numpy() for tensor in tensors])
