"""`paper/` for `lesionkit compare`."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
from lesionkit.evaluation.intervals import around, patient_numbers
from lesionkit.evaluation.outcomes import Outcomes, scored_classes
from lesionkit.evaluation.reliability import calibration_line
from lesionkit.evaluation.scores import auc_intervals, plain_auc
from lesionkit.files import write_csv
from lesionkit.paper import FOLDER, SCORE_TABLE
from lesionkit.paper.anonymity import Identifiers
from lesionkit.paper.figures import Predictor, write_curves
from lesionkit.paper.score_table import as_table, difference, score_row


def write_comparison(
    folder: Path,
    classes: Sequence[str],
    tables: Mapping[str, pd.DataFrame],
    versus: Mapping[str, Mapping[str, Any]],
    probabilistic: Collection[str],
) -> None:
    """`tables` are of the shared cases, and the reference comes first. `versus` compares each other one with it."""
    rows, by_class, predictors = [], [], []
    for (key, table), name in zip(tables.items(), _public_names(tables), strict=True):
        scores = _scores(table, classes, key in probabilistic)
        note = {} if key in probabilistic else {"Note": "Not probabilities, so only their order is judged"}
        rows.append(
            score_row(name, "Shared lesions", scores) | (difference(versus[key]) if key in versus else {}) | note
        )
        if len(classes) > 2:
            by_class += [score_row(name, f"Class {c} against the rest", own) for c, own in scores["per_class"].items()]
        predictors.append(Predictor(name, table, scores["per_class"], key in probabilistic))
    write_csv(folder / FOLDER / SCORE_TABLE, as_table(rows + by_class))
    write_curves(folder / FOLDER, classes, predictors)


def _public_names(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    """Two runs of one name go by their paths elsewhere. Here they are numbered."""
    reference = next(iter(tables.values()))
    identifiers = Identifiers([*reference["case_id"], *reference["patient_id"]])
    names = [PureWindowsPath(name).name.removesuffix(".csv").removesuffix(".xlsx") for name in tables]
    names = [name if name and not identifiers.are_in(name) else "Predictor" for name in names]
    return [name if names.count(name) == 1 else f"{name} {number}" for number, name in enumerate(names, 1)]


def _scores(table: pd.DataFrame, classes: Sequence[str], probabilistic: bool) -> dict[str, Any]:
    """Those that need no threshold, as another tool's is not known."""
    labels, values = pd.Index(classes).get_indexer(table["label"]), table[[f"p_{c}" for c in classes]].to_numpy(float)
    owners = patient_numbers(table["patient_id"].tolist())
    intervals = auc_intervals(Outcomes(labels, labels, values), owners)

    def with_auc(auc: float, key: str | int) -> dict[str, Any]:
        sizes = {"cases": table["case_id"].nunique(), "patients": int(np.max(owners)) + 1}
        return sizes | {"auc": auc, "intervals": {"auc": around(auc, intervals[key])}}

    per_class = {}
    for number in scored_classes(len(classes)):
        line = calibration_line(labels == number, values[:, number], owners) if probabilistic else None
        per_class[classes[number]] = with_auc(plain_auc(labels, values, [number]), number) | {"calibration": line}
    overall = per_class[classes[1]] if len(classes) == 2 else with_auc(plain_auc(labels, values), "auc")
    return overall | {"per_class": per_class}
