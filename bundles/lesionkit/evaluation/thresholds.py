"""Sensitivity at a chosen specificity. The threshold comes from a model's training side, and never from its test."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from lesionkit.evaluation.intervals import patient_numbers, share_interval
from lesionkit.spec.record import SPECIFICITIES, Thresholds


def fit_thresholds(labels: np.ndarray, probabilities: np.ndarray) -> Thresholds | None:
    """From answers for cases that the weights were not fitted to.

    A new case falls under the k-th lowest of n others with a chance of k / (n + 1), which is Weibull's quantile.
    """
    negatives = [values[labels != number] for number, values in enumerate(probabilities.T)]
    if not all(map(len, negatives)):
        return None
    quantiles = [np.quantile(values, SPECIFICITIES, method="weibull").tolist() for values in negatives]
    return Thresholds(quantiles, [len(values) for values in negatives])


def at_specificity(
    table: pd.DataFrame, classes: Sequence[str], number: int, target: float, stored: Mapping[str, Thresholds]
) -> dict[str, Any]:
    """For class `number` against the rest. Each row is held to the threshold of its own `model`."""
    levels = {name: float(np.interp(target, SPECIFICITIES, one.by_class[number])) for name, one in stored.items()}
    actual = (table["label"] == classes[number]).to_numpy(bool)
    right = actual == (table[f"p_{classes[number]}"].to_numpy(float) > table["model"].map(levels).to_numpy(float))
    owners, sides = patient_numbers(table["patient_id"].tolist()), {"sensitivity": actual, "specificity": ~actual}
    return {
        "target": target,
        **{name: float(right[side].mean()) if side.any() else np.nan for name, side in sides.items()},
        "intervals": {name: share_interval(right, s, owners) if s.any() else None for name, s in sides.items()},
        "thresholds": list(levels.values()),
        "threshold_cases": min(one.cases[number] for one in stored.values()),
    }
