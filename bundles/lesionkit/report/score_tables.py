"""metrics.json as tables."""

from collections.abc import Mapping
from typing import Any

from lesionkit.report.page import PageTable, number, with_interval, with_spread

NAMES = {
    "auc": "AUC",
    "f1": "F1",
    "mcc": "MCC",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "npv": "NPV",
    "brier": "Brier score",
    "kappa": "Quadratic kappa",
}
_GROUPS = {"per_fold": "Fold", "per_train_domain": "Trained on", "per_size": "Crop size (mm)", "per_domain": "Domain"}

Scores = Mapping[str, Any]


def estimate(scores: Scores, name: str) -> str:
    return with_interval(scores[name], scores["intervals"][name])


def over_models(metrics: Scores) -> tuple[Scores, Scores] | None:
    """The mean and SD over a study's models, if the run had several."""
    prefix = {"cross_validation": "fold", "domain_shift": "train_domain"}.get(metrics["run"])
    return (metrics[f"{prefix}_mean"], metrics[f"{prefix}_sd"]) if f"{prefix}_mean" in metrics else None


def overall_table(metrics: Scores) -> PageTable:
    spread, names = over_models(metrics), [name for name in NAMES if name in metrics]
    columns = {
        "Pooled (95% interval)" if spread else "Value (95% interval)": [estimate(metrics, name) for name in names]
    }
    if spread:
        columns = {"Mean ± SD": [with_spread(spread[0][name], spread[1][name]) for name in names], **columns}
    if "baseline" in metrics:
        columns["Baseline, pooled" if spread else "Baseline"] = [estimate(metrics["baseline"], name) for name in names]
    return PageTable(["Score", *columns], list(zip(map(NAMES.get, names), *columns.values(), strict=True)))


def rows_table(heading: str, groups: Mapping[str, Scores], names: list[str], caption: str) -> PageTable:
    rows = [[group, scores["cases"], *(estimate(scores, name) for name in names)] for group, scores in groups.items()]
    return PageTable([heading, "Cases", *(NAMES[name] for name in names)], rows, caption)


def group_tables(metrics: Scores) -> list[PageTable]:
    against_rest = ["auc", "f1", "sensitivity", "specificity", "precision"]
    tables = [rows_table("Class", metrics["per_class"], against_rest, "Each class against the rest")]
    names = ["auc", "f1", "mcc", "sensitivity", "specificity"]
    groups = [(heading, metrics[key]) for key, heading in _GROUPS.items() if key in metrics]
    return tables + [
        rows_table(heading, own, names, "") for heading, own in (*groups, *metrics.get("per_group", {}).items())
    ]


def perturbation_table(rows: Mapping[str, Mapping[str, float]], heading: str) -> PageTable:
    """`rows` maps a name to its AUC under each kind of perturbation."""
    kinds = list(next(iter(rows.values())))
    header = [heading, *("Clean" if kind == "none" else kind.replace("_", " ").capitalize() for kind in kinds)]
    cells = [[name, *(number(aucs[kind]) for kind in kinds)] for name, aucs in rows.items()]
    return PageTable(header, cells, "AUC under each perturbation, averaged over its levels")
