"""The calibration slope and intercept: whether probabilities can be taken at their word."""

from typing import Any

import numpy as np
from lesionkit.evaluation.intervals import Interval
from scipy import optimize, special, stats

_SUREST = 1e-6


def calibration_line(positive: np.ndarray, probabilities: np.ndarray, owners: np.ndarray) -> dict[str, Any]:
    """The slope of a logistic regression on the log-odds, and the intercept of one whose slope is held at 1.

    `owners` numbers each case's patient. Where the classes do not overlap, no slope fits best, and it is undefined.
    """
    logits, ones = special.logit(probabilities.clip(_SUREST, 1 - _SUREST)), np.ones((len(positive), 1))
    found: dict[str, tuple[float, Interval]] = dict.fromkeys(("slope", "intercept"), (np.nan, None))
    if 0 < positive.sum() < len(positive):
        found["intercept"] = _last_coefficient(ones, logits, positive, owners)
        if logits[positive].min() < logits[~positive].max() and logits[~positive].min() < logits[positive].max():
            found["slope"] = _last_coefficient(np.column_stack([ones, logits - logits.mean()]), 0, positive, owners)
    intervals = {name: interval for name, (_, interval) in found.items()}
    return {name: value for name, (value, _) in found.items()} | {"intervals": intervals}


def _last_coefficient(
    design: np.ndarray, offset: np.ndarray | float, positive: np.ndarray, owners: np.ndarray
) -> tuple[float, Interval]:
    """With Wald's interval. A patient's several cases widen it to the sandwich estimate, and never narrow it."""
    scale = np.abs(design).max(axis=0)
    design = design / scale

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ weights + offset
        return np.logaddexp(0, logits).sum() - logits @ positive, design.T @ (special.expit(logits) - positive)

    def information(weights: np.ndarray) -> np.ndarray:
        fitted = special.expit(design @ weights + offset)
        return (design.T * fitted * (1 - fitted)) @ design

    start, options = np.zeros(len(scale)), {"gtol": 1e-8}
    best = optimize.minimize(loss, start, jac=True, hess=information, method="trust-exact", options=options).x
    inverse = np.linalg.pinv(information(best))[-1]
    variance, patients = inverse[-1], owners.max() + 1
    if 1 < patients < len(owners):
        influence = np.bincount(owners, (positive - special.expit(design @ best + offset)) * (design @ inverse))
        variance = max(variance, np.square(influence).sum() * patients / (patients - 1))
    value = float(best[-1] / scale[-1])
    return value, [float(end) for end in stats.norm.interval(0.95, value, np.sqrt(variance) / scale[-1])]
