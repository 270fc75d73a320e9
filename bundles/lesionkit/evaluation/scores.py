"""Classification scores with a weight for each case, so that one formula serves the estimate and all its resamples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from lesionkit.evaluation.intervals import (
    AUC_EXTRA_PATIENTS,
    Interval,
    around,
    patient_numbers,
    resampled_intervals,
    share_interval,
    with_extra_cases,
)
from lesionkit.evaluation.outcomes import Outcomes, scored_classes
from scipy.stats import rankdata

PER_CLASS = ("auc", "f1", "accuracy", "sensitivity", "specificity", "precision", "npv")


def _ratio(top: np.ndarray, bottom: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, otherwise), where=bottom != 0)


def plain_auc(labels: np.ndarray, probabilities: np.ndarray, numbers: Sequence[int] = ()) -> float:
    """The overall AUC, or the mean of the classes `numbers`, each against the rest. Undefined if a side is empty."""
    from sklearn.metrics import roc_auc_score

    sides = {number: labels == number for number in numbers or scored_classes(probabilities.shape[1])}
    if any(side.all() or not side.any() for side in sides.values()):
        return np.nan
    return float(np.mean([roc_auc_score(side, probabilities[:, number]) for number, side in sides.items()]))


def weighted_auc(positive: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chance that a positive case outranks a negative one, with ties as halves, for each row of `weights`."""
    order = np.argsort(values)
    ties = np.flatnonzero(np.diff(values[order], prepend=-np.inf))
    positives, negatives = (np.add.reduceat((weights * side)[:, order], ties, axis=1) for side in (positive, ~positive))
    wins = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    return _ratio(wins, positives.sum(axis=1) * negatives.sum(axis=1))


def weighted_aucs(outcomes: Outcomes, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The overall AUC, and that of each class against the rest."""
    columns = enumerate(outcomes.probabilities.T)
    by_class = np.stack(
        [weighted_auc(outcomes.labels == number, values, weights) for number, values in columns], axis=1
    )
    return _overall(by_class), by_class


def auc_intervals(outcomes: Outcomes, owners: np.ndarray) -> dict[str | int, Interval]:
    """Under `auc`, and under each class's number."""
    count = outcomes.probabilities.shape[1]
    # As ranks, values of any scale lie between those of the extra cases.
    ranked = replace(outcomes, probabilities=rankdata(outcomes.probabilities, axis=0) / (len(owners) + 1))

    def aucs(rightly: bool, weights: np.ndarray) -> dict[str | int, np.ndarray]:
        overall, by_class = weighted_aucs(with_extra_cases(ranked, rightly), weights)
        return dict(zip(["auc", *range(count)], [overall, *by_class.T], strict=True))

    return resampled_intervals(aucs, owners, count, AUC_EXTRA_PATIENTS)


def _overall(by_class: np.ndarray) -> np.ndarray:
    return by_class[:, 1] if by_class.shape[1] == 2 else by_class.mean(axis=1)


def weighted_scores(
    outcomes: Outcomes, weights: np.ndarray, ordered: bool = False
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Overall scores of shape (rows of `weights`,), and scores of each class against the rest, (rows, classes).

    With two classes, the overall score is the second class's. With more, it is the mean over the classes.
    """
    auc, class_aucs = weighted_aucs(outcomes, weights)
    overall, by_class = _all_but_auc(outcomes, weights, ordered)
    return {"auc": auc, **overall}, {"auc": class_aucs, **by_class}


def _all_but_auc(
    outcomes: Outcomes, weights: np.ndarray, ordered: bool
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    labels, probabilities = outcomes.labels, outcomes.probabilities
    count = probabilities.shape[1]
    confusion = (weights @ np.eye(count**2)[labels * count + outcomes.predictions]).reshape(-1, count, count)
    hits, actual, called = confusion.diagonal(0, 1, 2), confusion.sum(axis=2), confusion.sum(axis=1)
    total = actual.sum(axis=1)
    rejections = total[:, None] - actual - called + hits
    by_class = {
        "f1": _ratio(2 * hits, actual + called),
        "accuracy": _ratio(hits + rejections, total[:, None]),
        "sensitivity": _ratio(hits, actual),
        "specificity": _ratio(rejections, total[:, None] - actual),
        "precision": np.where(actual + called > 0, _ratio(hits, called, 0.0), np.nan),
        "npv": _ratio(rejections, total[:, None] - called),
    }
    overall = {name: _overall(values) for name, values in by_class.items()}
    overall["accuracy"] = _ratio(hits.sum(axis=1), total)
    spread_actual, spread_called = total**2 - (actual**2).sum(axis=1), total**2 - (called**2).sum(axis=1)
    agreement = hits.sum(axis=1) * total - (actual * called).sum(axis=1)
    overall["mcc"] = np.where(spread_actual > 0, _ratio(agreement, np.sqrt(spread_actual * spread_called), 0.0), np.nan)
    squared_errors = ((probabilities - np.eye(count)[labels]) ** 2).sum(axis=1) / (2 if count == 2 else 1)
    overall["brier"] = _ratio(weights @ squared_errors, total)
    if ordered:
        cost = np.subtract.outer(np.arange(count), np.arange(count)) ** 2
        by_chance = np.einsum("ra,rc,ac->r", actual, called, cost)
        overall["kappa"] = 1 - _ratio((confusion * cost).sum(axis=(1, 2)) * total, by_chance)
    return overall, by_class


def _shares(outcomes: Outcomes, number: int, owners: np.ndarray) -> dict[str, Interval]:
    """The intervals of one class against the rest that are binomial."""
    actual, called = outcomes.labels == number, outcomes.predictions == number
    among = {"accuracy": np.ones_like(actual), "sensitivity": actual, "specificity": ~actual}
    among |= {"precision": called, "npv": ~called}
    found = {name: share_interval(actual == called, cases, owners) for name, cases in among.items()}
    overlap = share_interval(actual == called, actual | called, owners)  # F1 rises with this share.
    return found | {"f1": overlap and [2 * end / (1 + end) for end in overlap]}


def _intervals(outcomes: Outcomes, owners: np.ndarray, ordered: bool) -> tuple[dict, list[dict]]:
    count = outcomes.probabilities.shape[1]

    def others(rightly: bool, weights: np.ndarray) -> dict[str, np.ndarray]:
        return _all_but_auc(with_extra_cases(outcomes, rightly), weights, ordered)[0]

    resampled = auc_intervals(outcomes, owners) | resampled_intervals(others, owners, count)
    by_class = [_shares(outcomes, number, owners) | {"auc": resampled.pop(number)} for number in range(count)]
    right = outcomes.labels == outcomes.predictions
    exact = by_class[1] if count == 2 else {"accuracy": share_interval(right, np.ones_like(right), owners)}
    return resampled | exact, by_class


def score_table(table: pd.DataFrame, classes: Sequence[str], ordered: bool = False) -> dict:
    """Every score over the rows of a table of predictions, with 95% intervals over patients."""
    outcomes = Outcomes.from_table(table, classes)
    overall, by_class = weighted_scores(outcomes, np.ones((1, len(table))), ordered)
    intervals, class_intervals = _intervals(outcomes, patient_numbers(table["patient_id"].tolist()), ordered)
    per_class = {}
    for number, name in enumerate(classes):
        own = {score: float(by_class[score][0, number]) for score in PER_CLASS}
        per_class[name] = own | {
            "cases": int((outcomes.labels == number).sum()),
            "patients": int(table["patient_id"][outcomes.labels == number].nunique()),
            "intervals": {score: around(value, class_intervals[number][score]) for score, value in own.items()},
        }
    return {
        **{name: float(values[0]) for name, values in overall.items()},
        "cases": len(table),
        "patients": int(table["patient_id"].nunique()),
        "intervals": {name: around(float(values[0]), intervals[name]) for name, values in overall.items()},
        "per_class": per_class,
    }
