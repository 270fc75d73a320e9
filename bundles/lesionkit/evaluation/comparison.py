"""Runs side by side, on the same cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lesionkit.errors import UserError, listing
from lesionkit.evaluation.intervals import (
    AUC_EXTRA_PATIENTS,
    around,
    patient_numbers,
    resampled_intervals,
    with_extra_cases,
)
from lesionkit.evaluation.outcomes import Outcomes
from lesionkit.evaluation.scores import weighted_aucs
from lesionkit.files import read_csv, read_json, sha256


@dataclass(frozen=True)
class ScoredRun:
    name: str
    metrics: dict[str, Any]
    table: pd.DataFrame
    """Its scored rows, in an order that is the same for every run on these cases."""

    @property
    def keys(self) -> set[tuple[str, ...]]:
        return set(self.table.filter(["case_id", "label", "train_domain"]).itertuples(index=False, name=None))


def read_runs(folders: Sequence[Path]) -> list[ScoredRun]:
    if len(folders) < 2:
        raise UserError("compare needs the output folders of two or more runs.")
    names = [(folder.parent if folder.name == "eval" else folder).name for folder in (one.resolve() for one in folders)]
    runs = [
        _read_run(folder, name if names.count(name) == 1 else str(folder))
        for folder, name in zip(folders, names, strict=True)
    ]
    first = runs[0]
    for run in runs[1:]:
        if run.metrics["classes"] != first.metrics["classes"]:
            raise UserError(f"{first.name} and {run.name} have different classes, so they cannot be compared.")
        if run.keys != first.keys:
            odd = [
                f"{', '.join(key)}: only in {one.name}"
                for one, other in ((first, run), (run, first))
                for key in sorted(one.keys - other.keys)
            ]
            raise UserError(f"{first.name} and {run.name} were scored on different cases or labels:{listing(odd, 8)}")
    return runs


def _read_run(folder: Path, name: str) -> ScoredRun:
    folder = folder / "eval" if (folder / "eval").is_dir() else folder
    if not (folder / "metrics.json").is_file() or not (folder / "predictions.csv").is_file():
        raise UserError(f"{folder} has no metrics.json and predictions.csv. Give the output_dir of a scored run.")
    metrics = read_json(folder / "metrics.json")
    if not isinstance(metrics, dict) or "predictions_sha256" not in metrics:
        raise UserError(f"{folder / 'metrics.json'} is not lesionkit's. Give the output_dir of a scored run.")
    if metrics["predictions_sha256"] != sha256(folder / "predictions.csv"):
        raise UserError(f"predictions.csv in {folder} has changed since it was scored. Look in {folder / 'earlier'}.")
    if not metrics["classes"]:
        raise UserError(f"{folder} is a run of stage 1, which has no AUC to compare.")
    table = read_csv(folder / "predictions.csv").query("label != '' and prediction != ''")
    table = table[table["seen"].ne(True)] if "seen" in table else table
    if table.empty:
        raise UserError(f"{folder} has no test scores: its model was trained on all of its cases.")
    return ScoredRun(name, metrics, table.sort_values([key for key in ("case_id", "train_domain") if key in table]))


def auc_difference(run: ScoredRun, reference: ScoredRun) -> tuple[float, list[float] | None]:
    """The pooled AUC of `run` less that of `reference`, with a paired 95% interval over patients."""
    ours, theirs = (Outcomes.from_table(one.table, run.metrics["classes"]) for one in (run, reference))

    def difference(one: Outcomes, other: Outcomes, weights: np.ndarray) -> np.ndarray:
        return weighted_aucs(one, weights)[0] - weighted_aucs(other, weights)[0]

    def resampled(rightly: bool, weights: np.ndarray) -> dict[str, np.ndarray]:
        return {"auc": difference(with_extra_cases(ours, rightly), with_extra_cases(theirs, not rightly), weights)}

    estimate = float(difference(ours, theirs, np.ones((1, len(run.table))))[0])
    if np.array_equal(ours.probabilities, theirs.probabilities):  # One model cannot differ from itself.
        return estimate, around(estimate, [0, 0])
    owners = patient_numbers(run.table["patient_id"].tolist())
    return estimate, around(
        estimate, resampled_intervals(resampled, owners, len(run.metrics["classes"]), AUC_EXTRA_PATIENTS)["auc"]
    )
