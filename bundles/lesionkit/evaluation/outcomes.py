"""A table of predictions as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd


def scored_classes(count: int) -> range:
    """The classes whose scores against the rest make the overall score: the second of two, or else all."""
    return range(1, 2) if count == 2 else range(count)


@dataclass(frozen=True)
class Outcomes:
    """Labels and predictions as class numbers, and probabilities as (cases, classes)."""

    labels: np.ndarray
    predictions: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def from_table(cls, table: pd.DataFrame, classes: Sequence[str]) -> "Outcomes":
        labels, predictions = (pd.Index(classes).get_indexer(table[column]) for column in ("label", "prediction"))
        return cls(labels, predictions, table[[f"p_{name}" for name in classes]].to_numpy(float))

    def against_rest(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Which cases are of this class, and their probabilities for it."""
        return self.labels == number, self.probabilities[:, number]
