"""A table of predictions as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd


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
