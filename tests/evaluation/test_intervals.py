from functools import cache

import numpy as np
import pandas as pd
import pytest
from lesionkit.evaluation.scores import score_table
from lesionkit.evaluation.versus import paired_test
from scipy import stats
from scipy.special import softmax

from tests.helpers import scikit_learn_scores

COHORTS = {
    "weak": {"shares": (0.5, 0.5), "signal": 0.5},
    "nearly perfect": {"shares": (0.5, 0.5), "signal": 2.8},
    "rare class": {"shares": (0.8, 0.2), "signal": 1.8},
    "three lesions a patient": {"shares": (0.6, 0.4), "signal": 2.0, "lesions": 3},
    "three classes": {"shares": (0.5, 0.3, 0.2), "signal": 2.2},
}


def simulated(rng, patients, shares, signal, lesions=1):
    """A patient's lesions have one class, and share most of their noise."""
    classes = np.array(list("abc"[: len(shares)]))
    labels = np.zeros(1)
    while len(set(labels)) < len(shares):
        labels = rng.choice(len(shares), patients, p=shares)
    owners = np.repeat(np.arange(patients), rng.integers(1, lesions + 1, patients))
    noise = 0.8 * rng.normal(size=(patients, len(shares)))[owners] + 0.6 * rng.normal(size=(len(owners), len(shares)))
    logits = noise + signal * np.eye(len(shares))[labels[owners]]
    rows = pd.DataFrame(softmax(logits, axis=1), columns=[f"p_{name}" for name in classes])
    return rows.assign(label=classes[labels[owners]], prediction=classes[logits.argmax(axis=1)], patient_id=owners)


@cache
def truth(cohort):
    rows = simulated(np.random.default_rng(1), 40_000, **COHORTS[cohort])
    return scikit_learn_scores(rows, sorted(set(rows["label"])))


def coverage(cohort, patients, trials):
    rng, classes = np.random.default_rng(0), list("abc"[: len(COHORTS[cohort]["shares"])])
    found = [score_table(simulated(rng, patients, **COHORTS[cohort]), classes, len(classes) > 2) for _ in range(trials)]
    return {
        name: np.mean([one["intervals"][name][0] <= value <= one["intervals"][name][1] for one in found])
        for name, value in truth(cohort).items()
    }


@pytest.mark.parametrize("patients", [10, 30, 100])
@pytest.mark.parametrize("cohort", COHORTS)
def test_every_interval_covers_the_truth(cohort, patients):
    covered = coverage(cohort, patients, trials=100)
    assert min(covered.values()) >= 0.9, covered


@pytest.mark.parametrize("patients", [10, 30, 100])
@pytest.mark.parametrize(("signals", "least"), [((1.2, 0.6), 0.9), ((2.4, 1.6), 0.82)])
def test_the_interval_of_a_difference_covers_the_truth(patients, signals, least):
    """DeLong's interval is too narrow for nearly perfect models, and there is none if both make no mistake."""
    rng, covered = np.random.default_rng(0), []
    expected = np.subtract(*stats.norm.cdf(signals))  # The AUC of this simulation is Φ(signal).
    for _ in range(300):
        labels = np.arange(patients) % 2
        noise = rng.normal(size=(2, patients, 2)) / np.sqrt(2)
        values = noise + np.multiply.outer(signals, np.eye(2)[labels])
        if interval := paired_test(labels, *values, np.arange(patients))[0]:
            covered.append(interval[0] <= expected <= interval[1])
    assert len(covered) > 100 and np.mean(covered) >= least


@pytest.mark.parametrize(("right", "cases"), [(3, 3), (0, 4), (7, 10), (40, 50)])
def test_a_share_has_the_exact_binomial_interval(right, cases):
    rows = pd.DataFrame({"label": ["a"] * cases + ["b"], "prediction": ["a"] * right + ["b"] * (cases - right + 1)})
    rows = rows.assign(patient_id=rows.index, p_a=0.5, p_b=0.5)
    expected = stats.binomtest(right, cases).proportion_ci()
    assert score_table(rows, ["a", "b"])["intervals"]["specificity"] == pytest.approx(expected)


def test_a_perfect_score_has_an_interval_that_narrows_with_more_patients():
    def lower_ends(patients):
        rows = simulated(np.random.default_rng(0), patients, (0.5, 0.5), signal=50)
        return np.array(
            [low for name, (low, _) in score_table(rows, ["a", "b"])["intervals"].items() if name != "brier"]
        )

    assert (lower_ends(10) < 0.75).all()
    assert (lower_ends(200) > 0.95).all()
