"""The tables and the page of `lesionkit compare`."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from lesionkit.evaluation.comparison import Entrant
from lesionkit.evaluation.intervals import patient_numbers
from lesionkit.evaluation.outcomes import Outcomes, scored_classes
from lesionkit.evaluation.reliability import calibration_line
from lesionkit.evaluation.robustness import relative_corruption_error
from lesionkit.evaluation.scores import score_table
from lesionkit.evaluation.summary import too_small
from lesionkit.evaluation.versus import versus
from lesionkit.report import charts
from lesionkit.report.headline import Scores, headline, models_mean, over_models
from lesionkit.report.page import Page, PageTable, Picture, Section, number, with_spread
from lesionkit.report.score_tables import AGAINST_REST, NAMES, SMALL_CLASS, estimate, perturbation_table, versus_table
from tqdm import tqdm

_NONE, _WIDTH = "–", 110


@dataclass(frozen=True)
class Comparison:
    classes: Sequence[str]
    entrants: Sequence[Entrant]

    @property
    def reference(self) -> Entrant:
        return self.entrants[0]

    @cached_property
    def scores(self) -> dict[str, Scores]:
        """On the shared cases. Of an outside table's, only the AUC means anything, and the Brier score may."""
        return {one.name: score_table(_with_predictions(one), self.classes) for one in self.entrants}

    @cached_property
    def versus(self) -> dict[str, dict[str, Any]]:
        return {one.name: versus(self.reference.table, one.table, self.classes) for one in self.entrants[1:]}

    @cached_property
    def calibrations(self) -> dict[str, dict[str, Scores]]:
        """By class, for each entrant that gives probabilities."""
        found: dict[str, dict[str, Scores]] = {}
        for one in (one for one in self.entrants if one.probabilistic):
            outcomes = Outcomes.from_table(_with_predictions(one), self.classes)
            owners, numbers = patient_numbers(one.table["patient_id"].tolist()), scored_classes(len(self.classes))
            found[one.name] = {self.classes[n]: calibration_line(*outcomes.against_rest(n), owners) for n in numbers}
        return found

    @property
    def answer(self) -> str:
        return f"{self.reference.name}: {headline(self.scores[self.reference.name])}"

    @property
    def details(self) -> list[str]:
        cases, patients = (self.reference.table[column].nunique() for column in ("case_id", "patient_id"))
        lines = [f"Everything is compared on the {cases} shared cases, of {patients} patients."]
        if self.reference.metrics and self.reference.is_whole:
            lines += models_mean(self.reference.metrics)
        for one in self.entrants:
            lost = [] if one.is_whole else [f"Of its {one.cases} cases, {cases} are shared."]
            lines += [" ".join([f"{one.name}:", *one.notes, *lost])] if one.notes or lost else []
        return lines

    @property
    def warnings(self) -> list[str]:
        found = [SMALL_CLASS] if too_small(self.scores[self.reference.name]) else []
        for one in self.entrants:
            if one.metrics:
                found += [f"{one.name}: {warning}" for warning in one.metrics["warnings"]]
            elif self.scores[one.name]["intervals"]["auc"][1] < 0.5:
                found.append(f"{one.name} does worse than guessing. Do its scores point the other way?")
        return found

    @cached_property
    def tables(self) -> dict[str, PageTable]:
        return _tables(self)

    def text(self) -> str:
        tables = (f"{_wrapped(one.caption)}\n{one.frame.to_string(index=False)}" for one in self.tables.values())
        return "\n\n".join(["\n".join([self.answer, *map(_wrapped, self.details)]), *tables, *self.warnings])

    def page(self) -> Page:
        sections = [Section(name.capitalize(), tables=[table]) for name, table in self.tables.items()]
        sections.insert(2, Section("Curves", pictures=_curves(self)))
        return Page("comparison", self.answer, self.details, self.warnings, sections)


def _with_predictions(entrant: Entrant) -> pd.DataFrame:
    return entrant.table if entrant.metrics else entrant.table.assign(prediction=entrant.table["label"])


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)


def _curves(comparison: Comparison) -> list[Picture]:
    classes = comparison.classes
    outcomes = {one.name: Outcomes.from_table(_with_predictions(one), classes) for one in comparison.entrants}
    caption = "Each curve tries every threshold. The nearer it comes to the top left corner, the better."
    return [
        Picture(charts.rocs(outcomes, own), f"ROC curves for {classes[own]}", caption)
        for own in scored_classes(len(classes))
    ]


def _tables(comparison: Comparison) -> dict[str, PageTable]:
    entrants = comparison.entrants
    tables = {
        "differences": versus_table("Compared with", comparison.reference.name, comparison.versus),
        "scores": _scores(comparison),
        "calibration": _calibration(comparison),
        "models": _models(entrants),
        "classes": _classes(comparison),
    }
    if all(one.metrics and "robustness" in one.metrics and one.is_whole for one in entrants):
        tables["robustness"] = perturbation_table({one.name: _aucs(one, "auc") for one in entrants}, "Run")
        tables["corruption"] = _corruption(entrants, comparison.classes)
    return {name: table for name, table in tables.items() if table.rows}


def _scores(comparison: Comparison) -> PageTable:
    names, rows = ["auc", "sensitivity", "specificity"], []
    for one in comparison.entrants:
        time = tqdm.format_interval(one.metrics["training_seconds"]) if one.metrics else _NONE
        parameters = f"{one.metrics['parameters']:,}" if one.metrics else _NONE
        cells = [
            estimate(comparison.scores[one.name], name) if one.metrics or name == "auc" else _NONE for name in names
        ]
        cells += [number(comparison.scores[one.name][name]) if one.metrics else _NONE for name in ("f1", "mcc")]
        rows.append([one.name, *cells, time, parameters])
    caption = "These scores pool the shared cases, and the brackets hold 95% intervals."
    if not all(one.metrics for one in comparison.entrants):
        caption += " A table of scores sets no threshold, so it has only an AUC."
    return PageTable(
        ["Run", *(NAMES[name] for name in names), "F1", "MCC", "Training time", "Parameters"], rows, caption
    )


def _calibration(comparison: Comparison) -> PageTable:
    rows = [
        [name, label, estimate(line, "slope"), estimate(line, "intercept"), estimate(comparison.scores[name], "brier")]
        for name, lines in comparison.calibrations.items()
        for label, line in lines.items()
    ]
    caption = "Well calibrated probabilities have a slope of 1 and an intercept of 0. A lower Brier score is better."
    return PageTable(["Run", "Class", "Slope", "Intercept", NAMES["brier"]], rows, caption)


def _models(entrants: Sequence[Entrant]) -> PageTable:
    names = ["auc", "f1", "mcc", "accuracy", "sensitivity", "specificity"]
    rows = [
        [one.name, *(with_spread(spread[0][name], spread[1][name]) for name in names)]
        for one in entrants
        if one.metrics and one.is_whole and (spread := over_models(one.metrics))
    ]
    caption = "Here each model of a study is scored alone, as the papers do. The cells give their mean ± SD."
    return PageTable(["Run", *(NAMES[name] for name in names)], rows, caption)


def _classes(comparison: Comparison) -> PageTable:
    names = [*AGAINST_REST, "accuracy", "f1"]
    rows = [
        [one.name, label, *(number(scores[name]) if one.metrics or name == "auc" else _NONE for name in names)]
        for one in comparison.entrants
        if one.metrics or len(comparison.classes) > 2
        for label, scores in comparison.scores[one.name]["per_class"].items()
    ]
    caption = "In each row, that class is positive and the rest are negative."
    return PageTable(["Run", "Class", *(NAMES[name] for name in names)], rows, caption)


def _aucs(run: Entrant, name: str) -> dict[str, float]:
    return {kind: float("nan") if auc is None else auc for kind, auc in (run.metrics or {})["robustness"][name].items()}


def _corruption(runs: Sequence[Entrant], classes: Sequence[str]) -> PageTable:
    columns = {"All": "auc"} | {label: f"auc_{label}" for label in classes}
    rows = [
        [
            run.name,
            *(
                f"{relative_corruption_error(_aucs(runs[0], key), _aucs(run, key)):.1f}".replace("nan", "undefined")
                for key in columns.values()
            ),
        ]
        for run in runs[1:]
    ]
    caption = (
        f"Relative corruption error (%) of {runs[0].name}. This is the AUC that it loses to damaged scans, as a "
        "percentage of what the other run loses. Under 100, it is the more robust of the two."
    )
    return PageTable(["Against", *columns], rows, caption)
