"""metrics.json as tables."""

from collections.abc import Mapping, Sequence

from lesionkit.evaluation.summary import PATIENTS_TO_JUDGE
from lesionkit.report.headline import COMPARATORS, Scores, models_in_words, over_models, p_value
from lesionkit.report.page import PageTable, number, with_interval, with_spread

NAMES = {
    "auc": "AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "PPV (precision)",
    "npv": "NPV",
    "accuracy": "Accuracy",
    "f1": "F1",
    "mcc": "MCC",
    "brier": "Brier score",
    "kappa": "Quadratic kappa",
}
AGAINST_REST = ("auc", "sensitivity", "specificity", "precision", "npv")
SMALL_CLASS = f"A class has under {PATIENTS_TO_JUDGE} patients here, so the paired test is only a rough guide."
_GROUPS = {"per_domain": "Domain", "per_size": "Crop size (mm)", "per_fold": "Fold", "per_train_domain": "Trained on"}


def estimate(scores: Scores, name: str) -> str:
    return with_interval(scores.get(name), scores["intervals"].get(name))


def overall_table(metrics: Scores) -> PageTable:
    spread, names = over_models(metrics), [name for name in NAMES if name in metrics]
    columns = {"The model": [estimate(metrics, name) for name in names]}
    if spread:
        means = [with_spread(spread[0][name], spread[1][name]) for name in names]
        columns[f"Mean ± SD of the {models_in_words(metrics)}"] = means
    for key in filter(metrics.__contains__, COMPARATORS):
        columns[COMPARATORS[key]] = [estimate(metrics[key], name) for name in names]
    return PageTable(["Score", *columns], list(zip(map(NAMES.get, names), *columns.values(), strict=True)))


def versus_table(heading: str, reference: str, entries: Mapping[str, Scores]) -> PageTable:
    rows = [
        [
            name,
            with_interval(entry["auc"], entry["auc_interval"]),
            with_interval(entry["difference"], entry["interval"], signed=True),
            p_value(entry["p"]),
            entry["method"],
        ]
        for name, entry in entries.items()
    ]
    caption = (
        f"The difference is the AUC of {reference} minus that of the row, so it is positive where {reference} does "
        "better. If its 95% interval holds 0, then p is above 0.05, and the difference may be due to chance."
    )
    return PageTable([heading, "AUC", "Difference", "p", "Test"], rows, caption)


def rows_table(heading: str, groups: Mapping[str, Scores], names: Sequence[str], caption: str = "") -> PageTable:
    rows = [[group, scores["cases"], *(estimate(scores, name) for name in names)] for group, scores in groups.items()]
    return PageTable([heading, "Cases", *(NAMES[name] for name in names)], rows, caption)


def group_tables(metrics: Scores) -> list[PageTable]:
    groups = [*metrics.get("per_group", {}).items(), *((h, metrics[k]) for k, h in _GROUPS.items() if k in metrics)]
    return [_group_table(heading, own, metrics["classes"]) for heading, own in groups]


def _group_table(heading: str, groups: Mapping[str, Scores], classes: Sequence[str]) -> PageTable:
    names, rows = ("auc", "sensitivity", "specificity"), []
    for group, scores in groups.items():
        cells = [_too_few(scores)] if scores.get("too_small") else [estimate(scores, name) for name in names]
        rows.append([group, scores["cases"], *(scores["per_class"][name]["cases"] for name in classes), *cells])
    return PageTable([heading, "Cases", *classes, *(NAMES[name] for name in names)], rows)


def _too_few(scores: Scores) -> str:
    """Counts claim no more than they are."""
    present = {name: own for name, own in scores["per_class"].items() if own["cases"]}
    counts = (f"{round(own['sensitivity'] * own['cases'])} of {own['cases']} {name}" for name, own in present.items())
    return f"Too small to judge. The model found {' and '.join(counts)}."


def of_each_class(metrics: Scores, key: str) -> dict[str, Scores]:
    """An entry that is at the top with two classes, where it is the second's, and else under each class."""
    if key in metrics:
        return {metrics["classes"][1]: metrics[key]}
    return {name: own[key] for name, own in metrics["per_class"].items() if key in own}


def perturbation_table(rows: Mapping[str, Mapping[str, float]], heading: str) -> PageTable:
    """`rows` maps a name to its AUC under each kind of perturbation."""
    kinds = list(next(iter(rows.values())))
    header = [heading, *("Clean" if kind == "none" else kind.replace("_", " ").capitalize() for kind in kinds)]
    cells = [[name, *(number(aucs[kind]) for kind in kinds)] for name, aucs in rows.items()]
    return PageTable(header, cells, "Each cell is the AUC under one kind of damage, averaged over its strengths.")
