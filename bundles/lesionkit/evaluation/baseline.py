"""Plain models to beat: on a small cohort, a network that does no better has learnt little."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from lesionkit.cohort.case import Case
from lesionkit.evaluation.calibration import decide
from lesionkit.evaluation.scores import score_table
from lesionkit.imaging.cache import Facts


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


def domain_as_predictor(cases: Sequence[Case], classes: Sequence[str]) -> dict | None:
    """How well each domain's class shares alone rank the labels. A network can learn that from the scanner's look."""
    from scipy.stats import chi2_contingency

    rows = [(case.patient_id, case.label, case.domain) for case in cases if case.domain and case.label]
    table = pd.DataFrame(rows, columns=["patient_id", "label", "domain"])
    if table["domain"].nunique() < 2 or table["label"].nunique() < len(classes):
        return None
    shares = pd.crosstab(table["domain"], table["label"], normalize="index")[list(classes)]
    table[[f"p_{name}" for name in classes]] = shares.loc[table["domain"]].to_numpy()
    scores = score_table(table.assign(prediction=table["label"]), classes)
    patients = table.drop_duplicates(["patient_id", "label", "domain"])
    # Shares fitted and scored on the same cases always beat 0.5, so a test of independence decides.
    p_value = float(chi2_contingency(pd.crosstab(patients["domain"], patients["label"])).pvalue)
    return {"auc": scores["auc"], "p_value": p_value, "predicts_label": p_value < 0.05 and scores["auc"] >= 0.6}
