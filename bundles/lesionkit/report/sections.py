"""What a report is made from, and the sections that every report has."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from lesionkit.cohort.case import Case
from lesionkit.cohort.exclusions import reason_in_full
from lesionkit.cohort.groups import grouped
from lesionkit.evaluation.summary import headline_scores
from lesionkit.imaging.crop import unpack_outline
from lesionkit.imaging.dataset import CropDataset
from lesionkit.imaging.finishing import middle
from lesionkit.models import TrainedModel, library_versions
from lesionkit.report import charts
from lesionkit.report.headline import headline
from lesionkit.report.page import Page, PageTable, Picture, Section
from lesionkit.report.pictures import Tile, strip_jpeg
from lesionkit.spec.names import network_name

_MOST_EXCLUSIONS = 200


@dataclass
class ReportContent:
    metrics: Mapping[str, Any]
    table: pd.DataFrame
    """The rows that were scored."""
    dataset: CropDataset
    model: TrainedModel
    embeddings: pd.DataFrame | None = None
    splits: pd.DataFrame | None = None
    robustness: pd.DataFrame | None = None
    groups: Sequence[str] = ()
    comparators: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """The plain models' answers for the same cases, by their names in `versus`."""

    @property
    def title(self) -> str:
        return f"{self.metrics['bundle']}: {self.metrics['run'].replace('_', ' ')}"

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.model.record.settings

    @property
    def member_names(self) -> list[str]:
        return [record.part.replace("_", " ", 1) or "model" for record in self.model.records]

    def cases(self, ids: Sequence[str]) -> list[Case]:
        by_id = {case.case_id: case for case in self.dataset.data}
        return [by_id[case_id] for case_id in ids]


def report(make_page: Callable[[ReportContent], Page], content: ReportContent) -> Page:
    """Where the model has seen every case, the page is of those, and says so in place of an answer."""
    metrics = content.metrics
    page = make_page(content if metrics["cases"] else replace(content, metrics={**metrics, **metrics["seen"]}))
    if not metrics["cases"]:
        page.details = [
            f"This page scores cases that the model was trained on, so it is too good: {page.answer}.",
            *page.details,
        ]
        page.answer = "No test score: the model has seen all these patients"
    elif seen := metrics.get("seen"):
        scores = ", ".join(f"{name} {value:.3g}" for name, value in headline_scores(seen).items())
        apart = (
            f"The model was trained on {seen['cases']} more of the cases. They are no test, and are scored apart: "
            f"{headline(seen) if 'auc' in seen else scores}."
        )
        page.details = [*page.details, apart]
    return page


def crop_strip(dataset: CropDataset, case: Case, above: np.ndarray | None = None) -> bytes:
    """The middle slice of each sequence, with the mask's outline, or a cross on the point. `above` is another row."""
    facts = dataset.facts[case.case_id]
    planes = middle(dataset.stored(case), facts["shape"])[..., facts["shape"][2] // 2].float().numpy()
    outline = unpack_outline(facts)
    rows = [planes] if above is None else [above, planes]
    tiles = [[Tile(plane, outline=outline, cross=outline is None) for plane in row] for row in rows]
    return strip_jpeg(*tiles, side=352 // len(planes))


def cohort_section(content: ReportContent) -> Section:
    rows = [(case.patient_id, case.label or "unlabelled", case.domain or "") for case in content.dataset.data]
    cases = pd.DataFrame(rows, columns=["patient", "label", "domain"])
    groups = [("All", cases), *(group for group in cases.groupby("domain") if group[0])]
    for column, own in grouped(content.dataset.data, content.groups).items():
        groups += [(f"{column}: {name}", part) for name, part in cases.groupby(np.array([*own.values()]))]
    for sequence in content.model.declaration.optional_sequences:
        groups.append((f"Without {sequence}", cases[[sequence not in case.inputs for case in content.dataset.data]]))
    labels = list(content.metrics["classes"]) or sorted(set(cases["label"]))
    counts = [
        [name, len(part), part["patient"].nunique(), *((part["label"] == c).sum() for c in labels)]
        for name, part in groups
    ]
    tables = [PageTable(["", "Cases", "Patients", *labels], counts)]
    if content.splits is not None:
        sides = pd.crosstab(content.splits["fold"], content.splits["split"]).reindex(
            columns=["train", "val", "test"], fill_value=0
        )
        by_split = [[name, *sizes] for name, sizes in zip(sides.index, sides.to_numpy().tolist(), strict=True)]
        tables.append(
            PageTable(
                ["Split", "Training", "Validation", "Test"],
                by_split,
                "Each row counts the cases of one model. No patient is in two parts of a row.",
            )
        )
    excluded = list(content.metrics["excluded"].items())
    text = [
        (
            f"{len(excluded)} case(s) of the manifest were left out."
            if excluded
            else "No case of the manifest was left out."
        )
    ]
    if stage := content.metrics.get("import"):
        found = f"The import found {stage['found']} cases and left out {stage['left_out']}"
        text.insert(0, f"{found}, so the manifest has {stage['in_manifest']}.")
        tables.append(
            PageTable(["Reason", "Cases"], list(stage["reasons"].items()), "This is why the import left cases out.")
        )
        tables.append(
            _left_out(
                "The import left out these cases.", [(c["case_id"], reason_in_full(c)) for c in stage["excluded"]]
            )
        )
    if excluded:
        tables.append(_left_out("This run left out these cases.", excluded))
    return Section("Cohort", text, tables)


def _left_out(title: str, cases: Sequence[tuple[str, str]]) -> PageTable:
    more = (
        f" Only the first {_MOST_EXCLUSIONS} are shown, and excluded.csv has them all."
        if len(cases) > _MOST_EXCLUSIONS
        else ""
    )
    return PageTable(["Case", "Reason"], cases[:_MOST_EXCLUSIONS], title + more, numeric=False, names_cases=True)


def learning_section(content: ReportContent, curves: Mapping[str, str]) -> list[Section]:
    """A packed model, or one that took no epochs, has no history, and so no such section."""
    trainings = {
        name: record.training for name, record in zip(content.member_names, content.model.records, strict=True)
    }
    if any(not training.history for training in trainings.values()):
        return []
    pictures = [Picture(charts.learning_curves(trainings, name, title), title) for name, title in curves.items()]
    text = (
        "An epoch is one pass through the training cases, and a dot marks the one whose weights were kept. If the "
        "validation curves get worse while training goes on, the model has begun to learn its cases by heart."
    )
    return [Section("Learning", [text], pictures=pictures)]


def settings_section(content: ReportContent) -> Section:
    record = content.model.record
    training = record.training
    settings = ", ".join(f"{name} {json.dumps(value)}" for name, value in content.settings.items())
    rows = [
        ("Model", content.model.name),
        ("Network", f"{network_name(record.network)}, with {training.parameters:,} trainable parameters"),
        ("Training", f"{content.metrics['training_seconds']:.0f} s on {training.device}, in {training.precision}"),
        *(
            (when, ", ".join(f"{name} {version}" for name, version in versions.items()))
            for when, versions in (("Trained with", record.versions), ("Reported with", library_versions()))
        ),
    ]
    # A user's own settings and components may hold anything.
    own = [("Settings", settings), *((f"Replaced: {k}", json.dumps(v)) for k, v in record.components.items())]
    return Section(
        "Settings and versions",
        tables=[PageTable([], rows, numeric=False), PageTable([], own, numeric=False, names_cases=True)],
    )
