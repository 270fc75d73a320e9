"""The content of metrics.json: pooled scores first, then the same for each group of cases."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

_GROUPS = {"fold": "per_fold", "crop_size": "per_size", "domain": "per_domain", "train_domain": "per_train_domain"}
_COUNTS = ("cases", "patients", "intervals")


def summarize(table: pd.DataFrame, score: Callable[[pd.DataFrame], dict[str, Any]]) -> dict[str, Any]:
    metrics = score(table)
    for column, key in _GROUPS.items():
        groups = [(name, rows) for name, rows in table.groupby(column) if name != ""] if column in table else []
        if len(groups) > 1:
            metrics[key] = {str(name): score(rows) for name, rows in groups}
    if folds := list(metrics.get("per_fold", {}).values()):
        metrics["fold_mean"] = _across(folds, np.mean, 1)
        metrics["fold_sd"] = _across(folds, lambda values: np.std(values, ddof=1), 2)
    if "disagreement" in table:
        metrics["disagreement"] = {
            "mean": float(table["disagreement"].mean()),
            "max": float(table["disagreement"].max()),
        }
    return metrics


def _across(scores: Sequence[Any], statistic: Callable[[list[float]], Any], fewest: int) -> Any:
    """`statistic` of each score over the folds in which it is defined."""
    if isinstance(scores[0], Mapping):
        names = [name for name in scores[0] if name not in _COUNTS]
        return {name: _across([one[name] for one in scores], statistic, fewest) for name in names}
    defined = [value for value in scores if np.isfinite(value)]
    return float(statistic(defined)) if len(defined) >= fewest else float("nan")
