"""The difference between two AUCs on the same cases. Its interval and its p come from one variance, so they agree.

That variance is DeLong, DeLong and Clarke-Pearson's (1988). Where a patient has several cases it is Obuchowski's
(1997), which adds up each patient's terms first. With more than two classes, the terms are averaged as the AUCs are.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from lesionkit.evaluation.intervals import Interval, around, patient_numbers
from lesionkit.evaluation.outcomes import Outcomes, scored_classes
from lesionkit.evaluation.scores import auc_intervals, plain_auc
from scipy import stats


def versus(table: pd.DataFrame, other: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    """`other`'s AUC on the shared cases, and how far that of `table` is above it. Labels and patients are `table`'s.

    Only the order of the values in the columns `p_CLASS` counts, so they need not be probabilities.
    """
    columns = [f"p_{name}" for name in classes]
    keys = [key for key in ("case_id", "train_domain") if key in table and key in other]
    shared = table[[*keys, "patient_id", "label", *columns]].merge(other[keys + columns], on=keys, suffixes=("", "\0"))
    labels = pd.Index(classes).get_indexer(shared["label"])
    ours, theirs = (shared[[name + suffix for name in columns]].to_numpy(float) for suffix in ("", "\0"))
    owners, auc = patient_numbers(shared["patient_id"].tolist()), plain_auc(labels, theirs)
    difference, interval, p, auc_interval = plain_auc(labels, ours) - auc, None, None, None
    if np.isfinite(difference):
        auc_interval = around(auc, auc_intervals(Outcomes(labels, labels, theirs), owners)["auc"])
        interval, p = paired_test(labels, ours, theirs, owners)
    patients = int(shared["patient_id"].nunique())
    method = "DeLong" if patients == len(shared) else "Obuchowski"
    return {
        "auc": auc,
        "auc_interval": auc_interval,
        "difference": difference,
        "interval": interval,
        "p": p,
        "method": method if len(classes) == 2 else f"{method}, averaged over the classes",
        "cases": int(shared["case_id"].nunique()),
        "patients": patients,
    }


def paired_test(
    labels: np.ndarray, ours: np.ndarray, theirs: np.ndarray, owners: np.ndarray
) -> tuple[Interval, float | None]:
    """The 95% interval of our AUC less theirs, and the two-sided p. `owners` numbers each case's patient."""
    if np.array_equal(ours, theirs):
        return [0.0, 0.0], 1.0
    numbers, differences, terms, counts = scored_classes(ours.shape[1]), [], [], []
    for number in numbers:
        positive = labels == number
        gains = _placements(positive, ours[:, number]) - _placements(positive, theirs[:, number])
        differences.append(gains[positive].mean())
        for side in (positive, ~positive):
            terms.append(np.bincount(owners, side * (gains - differences[-1])) / side.sum() / len(numbers))
            counts.append(len(np.unique(owners[side])))
    if min(counts) < 2:
        return None, None
    # Each side's own sum of squares is corrected for its number of patients, and their products for all the patients.
    overall, *own = (count / (count - 1) for count in (len(terms[0]), *counts))
    variance = overall * np.square(sum(terms)).sum() + (np.array(own) - overall) @ np.square(terms).sum(axis=1)
    difference, error = float(np.mean(differences)), float(np.sqrt(variance))
    if error < 1e-12:  # As when both are perfect: the cases then say nothing of the spread.
        return None, 1.0 if abs(difference) < 1e-12 else None
    interval = np.clip(stats.norm.interval(0.95, difference, error), -1, 1)
    return interval.tolist(), float(2 * stats.norm.sf(abs(difference) / error))


def _placements(positive: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each case, the share of the other side's cases against which it is rightly ranked. A tie counts a half."""
    below = stats.rankdata(values)
    for side in (positive, ~positive):
        below[side] -= stats.rankdata(values[side])
    return np.where(positive, below / (~positive).sum(), 1 - below / positive.sum())
