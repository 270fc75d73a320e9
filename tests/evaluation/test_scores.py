import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lesionkit.augmentation.perturbations import KINDS
from lesionkit.cohort.case import Case
from lesionkit.evaluation.robustness import relative_corruption_error
from lesionkit.evaluation.scores import score_table
from lesionkit.evaluation.shortcuts import as_predictor
from scipy import stats
from scipy.special import softmax
from sklearn import metrics as sk

from tests.helpers import scikit_learn_scores


def made_up(classes, cases, seed, signal=1.0):
    rng = np.random.default_rng(seed)
    labels = np.r_[np.arange(len(classes)), rng.integers(len(classes), size=cases - len(classes))]
    logits = (rng.normal(size=(cases, len(classes))) + signal * np.eye(len(classes))[labels]).round()  # With ties.
    table = pd.DataFrame(softmax(logits, axis=1), columns=[f"p_{name}" for name in classes])
    names = np.array(classes)
    return table.assign(label=names[labels], prediction=names[logits.argmax(axis=1)], patient_id=range(cases))


@given(st.sampled_from([["z", "a"], ["low", "medium", "high"]]), st.integers(4, 60), st.integers(0, 999))
def test_every_score_equals_scikit_learns(classes, cases, seed):
    table = made_up(classes, cases, seed)
    ours, expected = score_table(table, classes, ordered=len(classes) > 2), scikit_learn_scores(table, classes)
    assert {name: ours[name] for name in expected} == pytest.approx(expected)
    for name in classes:
        own = ours["per_class"][name]
        assert own["auc"] == pytest.approx(sk.roc_auc_score(table["label"] == name, table[f"p_{name}"]))
        assert own["accuracy"] == pytest.approx(sk.accuracy_score(table["label"] == name, table["prediction"] == name))
        npv = sk.precision_score(table["label"] != name, table["prediction"] != name, zero_division=np.nan)
        assert own["npv"] == pytest.approx(npv, nan_ok=True)


def test_the_interval_is_close_to_scipys_bootstrap_and_a_patients_lesions_count_once():
    table = made_up(["a", "b"], 80, 0)
    interval = score_table(table, ["a", "b"])["intervals"]["auc"]
    data = (table["label"] == "b", table["p_b"])
    expected = stats.bootstrap(
        data, sk.roc_auc_score, paired=True, method="percentile", n_resamples=1000, random_state=0
    )
    assert interval == pytest.approx(expected.confidence_interval, abs=0.03)
    assert score_table(pd.concat([table] * 5), ["a", "b"])["intervals"]["auc"] == pytest.approx(interval)


def test_an_absent_class_leaves_the_auc_undefined():
    scores = score_table(made_up(["a", "b"], 20, 0).query("label == 'a'"), ["a", "b"])
    assert np.isnan([scores["auc"], scores["mcc"], scores["sensitivity"]]).all()
    assert scores["intervals"]["auc"] is None


@pytest.mark.parametrize(
    ("sites", "predicts"), [("AB" * 30, True), ("AABB" * 15, False), ([str(n // 3) for n in range(60)], False)]
)
def test_a_domain_that_gives_the_label_away_is_noticed(sites, predicts):
    cases = [Case(str(n), str(n), label="ab"[n % 2], domain=site) for n, site in enumerate(sites)]
    assert as_predictor(cases, sites, ["a", "b"])["predicts_label"] is predicts


# Santhirasekaram et al. 2024. Table 5: the AUC when clean, and under each perturbation. Table 6: the error, in %.
OURS = {
    "low": (0.777, 0.764, 0.758, 0.754, 0.770, 0.740),
    "medium": (0.781, 0.770, 0.761, 0.759, 0.768, 0.742),
    "high": (0.785, 0.770, 0.762, 0.759, 0.775, 0.747),
}
OTHERS = [
    ("low", (0.718, 0.665, 0.689, 0.680, 0.698, 0.664), 51.0),
    ("low", (0.750, 0.708, 0.708, 0.698, 0.714, 0.685), 41.8),
    ("low", (0.666, 0.616, 0.632, 0.616, 0.630, 0.624), 46.7),
    ("medium", (0.732, 0.680, 0.694, 0.696, 0.699, 0.681), 50.0),
    ("medium", (0.773, 0.724, 0.706, 0.710, 0.727, 0.695), 34.6),
    ("medium", (0.670, 0.620, 0.636, 0.621, 0.641, 0.609), 47.1),
    ("high", (0.740, 0.694, 0.704, 0.708, 0.710, 0.688), 57.1),
    ("high", (0.781, 0.729, 0.721, 0.728, 0.741, 0.694), 38.3),
    ("high", (0.671, 0.636, 0.633, 0.628, 0.646, 0.609), 55.1),
]


@pytest.mark.parametrize(("risk", "other", "printed"), OTHERS)
def test_the_papers_table_5_gives_its_table_6(risk, other, printed):
    ours, theirs = (dict(zip(["none", *KINDS], aucs, strict=True)) for aucs in (OURS[risk], other))
    assert relative_corruption_error(ours, theirs) == pytest.approx(printed, abs=0.11)
