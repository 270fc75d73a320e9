"""Plain models to beat: on a small cohort, a network that does no better has learnt little."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from lesionkit.cohort.case import Case
from lesionkit.evaluation.scores import score_table
from lesionkit.imaging.facts import Facts
from lesionkit.learners.calibration import decide
from lesionkit.spec.declaration import Declaration


def _features(cases: Sequence[Case], facts: Mapping[str, Facts]) -> np.ndarray:
    """A lesion given as a point has no size: it gets NaN."""
    known = [facts[case.case_id] for case in cases]
    sizes = np.array([[one["extent_mm"], one["volume_ml"]] for one in known], dtype=float)
    return np.hstack([np.log(sizes), [one["means"] for one in known]])


def baseline_predictions(
    training: Sequence[Case], test: Sequence[Case], facts: Mapping[str, Facts], classes: Sequence[str]
) -> pd.DataFrame:
    """Logistic regression on the lesion's size and its mean in each sequence."""
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    labels = [classes.index(case.label) for case in training]
    model = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), LogisticRegression(max_iter=1000))
    probabilities = model.fit(_features(training, facts), labels).predict_proba(_features(test, facts))
    table = pd.DataFrame(
        [{"case_id": case.case_id, "patient_id": case.patient_id, "label": case.label} for case in test]
    )
    table["prediction"] = np.array(classes)[decide(probabilities, np.bincount(labels).tolist())]
    table[[f"p_{name}" for name in classes]] = probabilities
    return table


def shortcuts(cases: Sequence[Case], declaration: Declaration) -> dict[str, Any]:
    """The entries of metrics.json for what gives the label away without a look at the lesion."""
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
    """How well each group's class shares alone rank the labels."""
    from scipy.stats import chi2_contingency

    rows = [(c.patient_id, c.label, group) for c, group in zip(cases, groups, strict=True) if group and c.label]
    table = pd.DataFrame(rows, columns=["patient_id", "label", "group"])
    if table["group"].nunique() < 2 or table["label"].nunique() < len(classes):
        return None
    shares = pd.crosstab(table["group"], table["label"], normalize="index")[list(classes)]
    table[[f"p_{name}" for name in classes]] = shares.loc[table["group"]].to_numpy()
    scores = score_table(table.assign(prediction=table["label"]), classes)
    patients = table.drop_duplicates(["patient_id", "label", "group"])
    # Shares fitted and scored on the same cases always beat 0.5, so a test of independence decides.
    p_value = float(chi2_contingency(pd.crosstab(patients["group"], patients["label"])).pvalue)
    return {"auc": scores["auc"], "p_value": p_value, "predicts_label": p_value < 0.05 and scores["auc"] >= 0.6}
