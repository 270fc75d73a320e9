"""The content of metrics.json: pooled scores first, then the same for each group of cases."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

_GROUPS = {"fold": "per_fold", "crop_size": "per_size", "domain": "per_domain", "train_domain": "per_train_domain"}
_OF_MODELS = ("fold", "train_domain")
_SCORES = ("auc", "f1", "mcc", "accuracy", "sensitivity", "specificity", "precision", "npv", "brier", "kappa")
_COUNTS = ("cases", "patients", "intervals")
PATIENTS_TO_JUDGE = 5
"""Of each class, in a group."""


def summarize(
    table: pd.DataFrame,
    score: Callable[[pd.DataFrame], dict[str, Any]],
    own_groups: Mapping[str, Mapping[str, str]] | None = None,
) -> dict[str, Any]:
    """`own_groups` has, for each of the user's columns, each case's group."""
    metrics = score(table)
    if own_groups:
        metrics["per_group"] = {
            column: {
                name: _marked(score(rows)) for name, rows in table.groupby(table["case_id"].map(groups).to_numpy())
            }
            for column, groups in own_groups.items()
        }
    for column, key in _GROUPS.items():
        groups = [(name, rows) for name, rows in table.groupby(column) if name != ""] if column in table else []
        if len(groups) > 1:
            mark = dict if column in _OF_MODELS else _marked
            metrics[key] = {str(name): mark(score(rows)) for name, rows in groups}
    for column in _OF_MODELS:
        if models := list(metrics.get(_GROUPS[column], {}).values()):
            metrics[f"{column}_mean"] = _across(models, np.mean, 1)
            metrics[f"{column}_sd"] = _across(models, lambda values: np.std(values, ddof=1), 2)
    if "disagreement" in table:
        metrics["disagreement"] = {
            "mean": float(table["disagreement"].mean()),
            "max": float(table["disagreement"].max()),
        }
    return metrics


def too_small(scores: Mapping[str, Any]) -> bool:
    return any(own["patients"] < PATIENTS_TO_JUDGE for own in scores.get("per_class", {}).values())


def _marked(scores: dict[str, Any]) -> dict[str, Any]:
    return scores | ({"too_small": True} if too_small(scores) else {})


def without_scores(scores: Mapping[str, Any]) -> dict[str, Any]:
    """The same scores, for no cases."""
    names = [name for name in _SCORES if name in scores]
    return dict.fromkeys(names) | {"cases": 0, "patients": 0, "intervals": dict.fromkeys(names)}


def headline_scores(metrics: Mapping[str, Any]) -> dict[str, float]:
    scores = {name: metrics.get(name) for name in _SCORES}
    for name in ("mse", "codes_used", "perplexity"):
        scores |= {f"{name}_{sequence}": value for sequence, value in metrics.get(name, {}).items()}
    return {name: round(value, 4) for name, value in scores.items() if value is not None and np.isfinite(value)}


def _across(scores: Sequence[Any], statistic: Callable[[list[float]], Any], fewest: int) -> Any:
    """`statistic` of each score over the folds in which it is defined."""
    if isinstance(scores[0], Mapping):
        names = [name for name in scores[0] if name not in _COUNTS]
        return {name: _across([one[name] for one in scores], statistic, fewest) for name in names}
    defined = [value for value in scores if np.isfinite(value)]
    return float(statistic(defined)) if len(defined) >= fewest else float("nan")
