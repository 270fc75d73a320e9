"""Runs and outside tables side by side, on the cases that they all have."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
from lesionkit.cohort.columns import column_name
from lesionkit.cohort.tables import table_file
from lesionkit.errors import UserError, listing
from lesionkit.evaluation.outside_table import Reading, read_answers
from lesionkit.files import read_csv, read_json, sha256


@dataclass(frozen=True)
class Entrant:
    name: str
    source: Path
    table: pd.DataFrame
    """Its scored rows."""
    cases: int
    """How many it had, before those that the others lack were taken out."""
    metrics: dict[str, Any] | None = None
    """A run's metrics.json. An outside table has none, and makes no predictions."""
    probabilistic: bool = True
    notes: list[str] = field(default_factory=list)
    headers: Sequence[str] = ()
    """The columns that an outside table's scores came from."""

    @property
    def is_whole(self) -> bool:
        return self.table["case_id"].nunique() == self.cases


def read_entrants(paths: Sequence[Path], reading: Reading) -> tuple[list[str], list[Entrant]]:
    """The classes, and each entrant on the shared cases. Labels and patients are those of the first run."""
    if len(paths) < 2:
        raise UserError("compare needs two or more things to compare: a run's output_dir, and other runs or tables.")
    runs = {path: _read_run(folder) for path in paths if (folder := _run_folder(path))}
    if not runs:
        raise UserError("compare takes the labels from a run, so give the output_dir of at least one scored run.")
    first, *others = _with_own_names([*runs.values()])
    for other in others:
        _require_same_question(first, other)
    classes, entrants = (first.metrics or {})["classes"], []
    for path in paths:
        entrants += [runs[path]] if path in runs else _read_table(path, classes, first, reading)
    _require_used(reading, entrants)
    return classes, _on_shared_cases(_with_own_names(entrants), first)


def _run_folder(path: Path) -> Path | None:
    if not table_file(path).exists():
        raise UserError(f"There is no folder or file {path}.")
    if path.name == "predictions.csv" and (path.parent / "metrics.json").is_file():
        return path.parent
    return (path / "eval" if (path / "eval").is_dir() else path) if path.is_dir() else None


def _read_run(folder: Path) -> Entrant:
    if not (folder / "metrics.json").is_file() or not (folder / "predictions.csv").is_file():
        raise UserError(
            f"{folder} has no metrics.json and predictions.csv. Give the output_dir of a scored run, or a table's file."
        )
    metrics = read_json(folder / "metrics.json")
    if not isinstance(metrics, dict) or "predictions_sha256" not in metrics:
        raise UserError(f"{folder / 'metrics.json'} is not lesionkit's. Give the output_dir of a scored run.")
    if metrics["predictions_sha256"] != sha256(folder / "predictions.csv"):
        raise UserError(
            f"predictions.csv in {folder} has changed since it was scored. Give that run's command again to restore it."
        )
    if not metrics["classes"]:
        raise UserError(f"{folder} is a run of stage 1, which has no AUC to compare.")
    table = read_csv(folder / "predictions.csv").query("label != '' and prediction != ''")
    table = table[table["seen"].ne(True)] if "seen" in table else table
    if table.empty:
        raise UserError(f"{folder} has no test scores: its model was trained on all of its cases.")
    home = folder.resolve()
    return Entrant(
        (home.parent if home.name == "eval" else home).name, folder, table, table["case_id"].nunique(), metrics
    )


def _read_table(path: Path, classes: Sequence[str], run: Entrant, reading: Reading) -> list[Entrant]:
    found = read_answers(path, classes, run.table["case_id"], reading)
    return [
        Entrant(one.name, path, one.table, len(one.table), None, one.probabilistic, one.notes, one.headers)
        for one in found
    ]


def _require_used(reading: Reading, entrants: Sequence[Entrant]) -> None:
    used = {column_name(header) for one in entrants for header in one.headers}
    if lacking := [header for header in reading.scores if column_name(header) not in used]:
        raise UserError(f"--scores names {lacking[0]!r}, but none of the tables has that column.")


def _with_own_names(entrants: Sequence[Entrant]) -> list[Entrant]:
    names = [one.name for one in entrants]
    longer = [one.name if names.count(one.name) == 1 else f"{one.name} ({n})" for n, one in enumerate(entrants, 1)]
    return [replace(one, name=name) for one, name in zip(entrants, longer, strict=True)]


def _require_same_question(first: Entrant, other: Entrant) -> None:
    if (first.metrics or {})["classes"] != (other.metrics or {})["classes"]:
        raise UserError(f"{first.name} and {other.name} have different classes, so they cannot be compared.")
    ours, theirs = (dict(zip(one.table["case_id"], one.table["label"], strict=True)) for one in (first, other))
    if odd := [
        f"{case}: {label} and {theirs[case]}" for case, label in ours.items() if theirs.get(case, label) != label
    ]:
        raise UserError(
            f"{first.name} and {other.name} give {len(odd)} case(s) different labels. Score both on one manifest:"
            f"{listing(odd, 8)}"
        )


def _on_shared_cases(entrants: Sequence[Entrant], run: Entrant) -> list[Entrant]:
    """Every table gets the same rows in the same order. A domain shift has a row for each model that tested a case."""
    rows = run.table[["case_id", "patient_id", "label"]].drop_duplicates("case_id")
    for one in entrants:
        rows = rows.merge(one.table.filter(["case_id", "train_domain"]))
    if rows.empty:
        counts = (f"{one.name}: {one.cases} cases, such as {one.table['case_id'].iloc[0]}" for one in entrants)
        raise UserError(f"No test case is in all of these, so there is nothing to compare:{listing(counts)}")
    if lacking := sorted(set((run.metrics or {})["classes"]) - set(rows["label"])):
        raise UserError(f"None of the {len(rows)} shared case(s) is {lacking[0]}, so there is no AUC to compare.")
    answers = r"^(case_id|train_domain|prediction|p_.*)$"
    return [replace(one, table=rows.merge(one.table.filter(regex=answers))) for one in entrants]
