"""Classification scores with a weight for each case, so that one formula serves the estimate and all its resamples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

RESAMPLES = 1000
PER_CLASS = ("auc", "f1", "accuracy", "sensitivity", "specificity", "precision")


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


def resampled_weights(patients: Sequence[str], seed: int = 0) -> Iterator[np.ndarray]:
    """Blocks of (resamples, cases): how often each case is drawn when patients are drawn with replacement."""
    owners, names = pd.factorize(pd.Series(patients), sort=True)
    rng = np.random.default_rng(seed)
    for _ in range(10):
        draws = rng.integers(len(names), size=(RESAMPLES // 10, len(names)))
        yield np.stack([np.bincount(row, minlength=len(names)) for row in draws])[:, owners].astype(float)


def interval(values: np.ndarray) -> list[float] | None:
    """The middle 95% of the resamples in which the score is defined."""
    defined = values[np.isfinite(values)]
    return np.percentile(defined, [2.5, 97.5]).tolist() if len(defined) else None


def _ratio(top: np.ndarray, bottom: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, otherwise), where=bottom != 0)


def weighted_auc(positive: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chance that a positive case outranks a negative one, with ties as halves, for each row of `weights`."""
    order = np.argsort(values)
    ties = np.flatnonzero(np.diff(values[order], prepend=-np.inf))
    positives, negatives = (np.add.reduceat((weights * side)[:, order], ties, axis=1) for side in (positive, ~positive))
    wins = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    return _ratio(wins, positives.sum(axis=1) * negatives.sum(axis=1))


def weighted_scores(
    outcomes: Outcomes, weights: np.ndarray, ordered: bool = False
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Overall scores of shape (rows of `weights`,), and scores of each class against the rest, (rows, classes).

    With two classes, the overall score is the second class's. With more, it is the mean over the classes.
    """
    labels, probabilities = outcomes.labels, outcomes.probabilities
    count = probabilities.shape[1]
    confusion = (weights @ np.eye(count**2)[labels * count + outcomes.predictions]).reshape(-1, count, count)
    hits, actual, called = confusion.diagonal(0, 1, 2), confusion.sum(axis=2), confusion.sum(axis=1)
    total = actual.sum(axis=1)
    rejections = total[:, None] - actual - called + hits
    by_class = {
        "auc": np.stack([weighted_auc(labels == c, probabilities[:, c], weights) for c in range(count)], axis=1),
        "f1": _ratio(2 * hits, actual + called),
        "accuracy": _ratio(hits + rejections, total[:, None]),
        "sensitivity": _ratio(hits, actual),
        "specificity": _ratio(rejections, total[:, None] - actual),
        "precision": np.where(actual + called > 0, _ratio(hits, called, 0.0), np.nan),
    }
    overall = {name: values[:, 1] if count == 2 else values.mean(axis=1) for name, values in by_class.items()}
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


def score_table(table: pd.DataFrame, classes: Sequence[str], ordered: bool = False) -> dict:
    """Every score over the rows of a table of predictions, with 95% intervals from a bootstrap over patients."""
    outcomes = Outcomes.from_table(table, classes)
    overall, by_class = weighted_scores(outcomes, np.ones((1, len(table))), ordered)
    blocks = [
        weighted_scores(outcomes, weights, ordered) for weights in resampled_weights(table["patient_id"].tolist())
    ]
    overall_draws, class_draws = (
        {name: np.concatenate([block[part][name] for block in blocks]) for name in blocks[0][part]} for part in (0, 1)
    )
    return {
        **{name: float(values[0]) for name, values in overall.items()},
        "cases": len(table),
        "patients": int(table["patient_id"].nunique()),
        "intervals": {name: interval(draws) for name, draws in overall_draws.items()},
        "per_class": {
            name: {
                **{score: float(by_class[score][0, number]) for score in PER_CLASS},
                "cases": int((outcomes.labels == number).sum()),
                "intervals": {score: interval(class_draws[score][:, number]) for score in PER_CLASS},
            }
            for number, name in enumerate(classes)
        },
    }
