"""table_scores.csv: a row for each model and subset, and a column for each score with its 95% interval."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from lesionkit.cohort.groups import NOT_GIVEN, grouped
from lesionkit.evaluation.summary import PATIENTS_TO_JUDGE
from lesionkit.paper.anonymity import FEWEST_PATIENTS
from lesionkit.paper.study import MODEL, ScoredStudy
from lesionkit.report.headline import COMPARATORS, Scores, over_models, p_value
from lesionkit.report.page import number, with_interval
from lesionkit.report.score_tables import NAMES

_NAMES = NAMES | {"precision": "PPV"}
_LEADING = ("auc", "sensitivity", "specificity", "precision", "npv", "accuracy")
_ORDER = [*_LEADING, *(name for name in _NAMES if name not in _LEADING)]
_COUNTS = ("True positives", "False negatives", "False positives", "True negatives")
_DIFFERENCE = "AUC difference (first row minus this)"
_SIGNED = (_DIFFERENCE, "Calibration slope", "Calibration intercept")
_WITH_INTERVAL = "{} (95% CI)"

Row = dict[str, Any]


def _signed(title: str, value: float | None, interval: Sequence[float] | None) -> Row:
    """In two cells, as a spreadsheet takes text that starts with a minus for a formula."""
    return {title: number(value), f"{title}, 95% CI": "({} to {})".format(*map(number, interval)) if interval else ""}


def score_row(model: str, subset: str, scores: Scores) -> Row:
    row = {"Model": model, "Subset": subset, "Lesions": scores.get("cases"), "Patients": scores.get("patients")}
    if scores.get("too_small"):
        return row | {"Note": f"Too small to judge: a class has fewer than {PATIENTS_TO_JUDGE} patients"}
    intervals = scores.get("intervals", {})
    row |= {_WITH_INTERVAL.format(_NAMES[n]): with_interval(scores[n], intervals.get(n)) for n in _ORDER if n in scores}
    if line := scores.get("calibration"):
        for name in ("slope", "intercept"):
            row |= _signed(f"Calibration {name}", line[name], line["intervals"][name])
    return row


def difference(versus: Mapping[str, Any]) -> Row:
    test = {"P": p_value(versus["p"]), "Test": versus["method"]}
    return _signed(_DIFFERENCE, versus["difference"], versus["interval"]) | test


def as_table(rows: Sequence[Row]) -> pd.DataFrame:
    signed = [[title, f"{title}, 95% CI"] for title in _SIGNED]
    auc, *others = (_WITH_INTERVAL.format(_NAMES[name]) for name in _ORDER)
    order = ["Model", "Subset", "Lesions", "Patients", auc, *signed[0], "P", "Test", *others, *signed[1], *signed[2]]
    filled = [{name: str(cell) for name, cell in row.items() if cell is not None} for row in rows]
    table = pd.DataFrame(filled)
    return table[[name for name in (*order, *_COUNTS, "Note") if name in table]]


def _counts(table: pd.DataFrame, label: str) -> Row:
    actual, called = table["label"] == label, table["prediction"] == label
    cells = (actual & called, actual & ~called, ~actual & called, ~actual & ~called)
    return {title: int(cell.sum()) for title, cell in zip(_COUNTS, cells, strict=True)}


def _at_specificity(subset: str, scores: Scores) -> Iterator[Row]:
    if own := scores.get("at_specificity"):
        title = f"{subset}, at the threshold set in training for {100 * own['target']:g}% specificity"
        yield score_row(MODEL, title, own | {name: scores.get(name) for name in ("cases", "patients")})


def _overall(study: ScoredStudy) -> Iterator[Row]:
    metrics, binary = study.metrics, len(study.classes) == 2
    subset = "All test lesions" if binary else "All test lesions, over the classes"
    yield score_row(MODEL, subset, metrics) | (_counts(study.content.table, study.classes[1]) if binary else {})
    for key, versus in metrics.get("versus", {}).items():
        name = COMPARATORS[key]
        counts = _counts(study.predictions[name], study.classes[1]) if binary else {}
        yield score_row(name, subset, metrics[key]) | difference(versus) | counts
    yield from _at_specificity("All test lesions", metrics)
    for label, scores in () if binary else metrics["per_class"].items():
        subset, own = f"Class {label} against the rest", {**scores, "cases": metrics["cases"]}
        own["patients"] = metrics["patients"]
        yield score_row(MODEL, subset, own) | _counts(study.content.table, label)
        yield from _at_specificity(subset, own)
    if patients := metrics.get("per_patient"):
        yield score_row(MODEL, "One answer for each patient", {**patients, "cases": None})


def _subgroups(title: str, groups: Mapping[str, Scores], shown: Mapping[str, str]) -> Iterator[Row]:
    for name in sorted(groups.keys() & shown.keys(), key=lambda name: (name == NOT_GIVEN, name)):
        yield score_row(MODEL, f"{title}: {shown[name]}", groups[name])
    if rare := [scores for name, scores in groups.items() if name not in shown]:
        together = {"cases": sum(scores["cases"] for scores in rare), "too_small": True}
        yield score_row(MODEL, f"{title}: values of fewer than {FEWEST_PATIENTS} patients each", together)


def _groups(study: ScoredStudy) -> Iterator[Row]:
    metrics, public_names = study.metrics, study.identifiers.public_names
    tested = study.content.cases(study.content.table["case_id"].unique().tolist())
    for column, groups in metrics.get("per_group", {}).items():
        if column in study.columns:
            yield from _subgroups(column, groups, public_names(tested, grouped(tested, [column])[column]))
    if "per_domain" in metrics and "domain" not in metrics.get("per_group", {}):
        yield from _subgroups("Site", metrics["per_domain"], public_names(study.cases, study.site_of))


def _models(study: ScoredStudy) -> Iterator[Row]:
    metrics = study.metrics
    if study.trains and (spread := over_models(metrics)):
        for fold, scores in metrics.get("per_fold", {}).items() if study.run == "cross_validation" else ():
            yield score_row(MODEL, f"Fold {fold}", scores)
        for site, scores in metrics.get("per_train_domain", {}).items():
            yield score_row(MODEL, f"Trained on site {study.site_names[site]}", scores)
        for title, figures in zip(("Mean", "SD"), spread, strict=True):
            yield score_row(MODEL, f"{title} over the study's models", figures)
    candidates = metrics.get("candidates", {})
    for name, scores in candidates.items() if len(candidates) > 1 else ():
        note = {"Note": "Quote the first row: a candidate picked from this table would look too good"}
        yield score_row(f"Candidate: {name}", "All test lesions", scores) | note
    for kind, auc in metrics.get("robustness", {}).get("auc", {}).items():
        if kind != "none":
            yield score_row(MODEL, f"Perturbed, mean over levels: {kind.replace('_', ' ')}", {"auc": auc})


def score_table(study: ScoredStudy) -> pd.DataFrame:
    return as_table([*_overall(study), *_groups(study), *_models(study)])
