import numpy as np
import pytest
import torch
from lesionkit.learners.calibration import calibrate, decide
from scipy.special import softmax


def skewed(cases, sharpness):
    """Logits that a class-weighted, overconfident network would give, with the labels and true probabilities."""
    rng = np.random.default_rng(0)
    labels = (rng.random(cases) < 0.1).astype(int)
    evidence = 2 * (rng.normal(size=cases) + 2 * labels - 1)
    balanced = np.column_stack([0 * evidence, evidence])
    return sharpness * balanced, labels, softmax(balanced + np.log([0.9, 0.1]), axis=1)


def calibrated(logits, labels, patients):
    head = torch.nn.Linear(2, 2).double()
    head.weight.data, head.bias.data = torch.eye(2).double(), torch.zeros(2).double()
    record = calibrate(head, logits, labels, [1 / 0.9, 1 / 0.1], {"a": 99, "b": patients})
    return head(torch.from_numpy(logits)).softmax(dim=1).detach().numpy(), record


def test_the_prior_and_the_temperature_give_back_bayes_probabilities():
    logits, labels, truth = skewed(200_000, sharpness=3)
    probabilities, record = calibrated(logits, labels, patients=10)
    assert record.temperature == pytest.approx(3, rel=0.04)
    np.testing.assert_allclose(probabilities, truth, atol=0.02)


def test_with_few_patients_only_the_prior_is_corrected():
    logits, labels, truth = skewed(50, sharpness=1)
    probabilities, record = calibrated(logits, labels, patients=9)
    assert not record.temperature_fitted
    np.testing.assert_allclose(probabilities, truth)


def test_a_separable_validation_set_does_not_make_it_certain():
    labels = np.arange(20) % 2
    assert calibrated(np.eye(2)[labels] * 5, labels, patients=10)[0].max() < 0.999


def test_the_operating_point_finds_the_rare_class_that_argmax_misses():
    _, labels, truth = skewed(20_000, sharpness=1)
    assert decide(truth, [0.9, 0.1])[labels == 1].mean() == pytest.approx(0.84, abs=0.02)
    assert truth.argmax(axis=1)[labels == 1].mean() < 0.5
