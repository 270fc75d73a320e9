"""What gives the label away without a look at the lesion."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from lesionkit.cohort.case import Case
from lesionkit.evaluation.scores import plain_auc
from lesionkit.spec.declaration import Declaration
from scipy import stats

_SHUFFLES = 1999
_LEVEL = 0.01  # A run makes several of these tests, and a warning that is often false goes unread.
_LEAST_AUC = 0.6


def shortcuts(cases: Sequence[Case], declaration: Declaration) -> dict[str, Any]:
    """The entries of metrics.json."""
    classes = declaration.classes
    absences = {
        name: as_predictor(cases, [str(name in case.inputs) for case in cases], classes)
        for name in declaration.optional_sequences
    }
    found = {
        "domain_alone": as_predictor(cases, [case.domain for case in cases], classes),
        "absence_alone": {name: scores for name, scores in absences.items() if scores},
    }
    return {name: entry for name, entry in found.items() if entry}


def as_predictor(cases: Sequence[Case], groups: Sequence[str | None], classes: Sequence[str]) -> dict | None:
    """The AUC of a guess that knows only how common each class is in a case's group."""
    rows = [(c.patient_id, c.label, group) for c, group in zip(cases, groups, strict=True) if group and c.label]
    table = pd.DataFrame(rows, columns=["patient_id", "label", "group"])
    if table["group"].nunique() < 2 or table["label"].nunique() < len(classes):
        return None
    shares = pd.crosstab(table["group"], table["label"], normalize="index")[list(classes)]
    auc = plain_auc(pd.Index(classes).get_indexer(table["label"]), shares.loc[table["group"]].to_numpy())
    # Shares fitted and scored on the same cases always beat 0.5, so a test of independence decides.
    patients = table.drop_duplicates()
    p_value = _chance_of(pd.crosstab(patients["group"], patients["label"]).to_numpy())
    return {"auc": auc, "p_value": p_value, "predicts_label": p_value <= _LEVEL and auc >= _LEAST_AUC}


def _chance_of(counts: np.ndarray) -> float:
    """How often shuffled labels give as large a χ². Its usual distribution does not hold for a site of few patients."""
    shuffled = stats.random_table(counts.sum(axis=1), counts.sum(axis=0), seed=0).rvs(_SHUFFLES)
    expected = stats.contingency.expected_freq(counts)
    own, *others = (np.square(np.concatenate([counts[None], shuffled]) - expected) / expected).sum(axis=(1, 2))
    return float((1 + np.count_nonzero(np.array(others) >= own - 1e-9)) / (1 + _SHUFFLES))
