import numpy as np
import pytest
from lesionkit.errors import UserError
from lesionkit.learners.features.ridge import fit_groups
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler


def cohort(cases, offsets, seed=0):
    """Features, labels, and the true probabilities."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(cases, 6))
    truth = special.softmax(1.5 * features[:, : len(offsets)] + offsets, axis=1)
    labels = (rng.random((cases, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    return features * [1, 50, 1e-4, 1, 1, 1] + 3e-3, labels, truth


def probabilities(model, features):
    return special.softmax(model.logits(features), axis=-1)


def fit(labels, classes=2, patients=None, **groups):
    return fit_groups([*groups.values()], labels, patients or [f"p{row}" for row in range(len(labels))], classes, 0)


def test_a_group_is_scikit_learns_logistic_regression_up_to_its_gain():
    features, labels, _ = cohort(80, [0, -1])
    scaled = StandardScaler().fit_transform(features)
    expected = LogisticRegression(C=3 / 6, class_weight="balanced", tol=1e-8).fit(scaled, labels).coef_[0]
    found = np.diff(fit(labels, measured=features).weight, axis=0)[0]
    np.testing.assert_allclose(found / np.linalg.norm(found), expected / np.linalg.norm(expected), atol=1e-3)


@pytest.mark.parametrize("offsets", [[0, -2], [0, -1, -2]])
def test_probabilities_are_near_the_truth_even_if_two_groups_say_the_same(offsets):
    features, labels, _ = cohort(3000, offsets)
    model = fit(labels, len(offsets), one=features, again=features)
    fresh, _, truth = cohort(1000, offsets, seed=1)
    assert np.abs(probabilities(model, np.hstack([fresh, fresh])) - truth).mean() < 0.02


def test_a_patients_repeated_lesions_do_not_make_noise_look_sure():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(60, 200)).repeat(4, axis=0), (np.arange(60) % 2).repeat(4)
    model = fit(labels, patients=[f"p{row // 4}" for row in range(240)], noise=features)
    assert log_loss(np.arange(2000) % 2, probabilities(model, rng.normal(size=(2000, 200)))) < np.log(2) + 0.05


def test_what_is_missing_counts_as_the_training_mean_and_a_constant_counts_for_nothing():
    features, labels, _ = cohort(50, [0, 0])
    features[::3, 0], features[:, 4], features[:, 5] = np.nan, np.nan, 0.1
    model = fit(labels, measured=features, empty=np.empty((50, 0)))
    filled = features.copy()
    filled[::3, 0], filled[:, 4:] = np.nanmean(features[:, 0]), 1e6
    np.testing.assert_allclose(probabilities(model, features), probabilities(model, filled))


@pytest.mark.parametrize("labels", [[0, 1], [0, 0, 0, 0, 0, 1], [0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 2, 2]])
def test_a_handful_of_patients_gives_the_right_order_and_no_certainty(labels):
    labels, classes = np.array(labels), max(labels) + 1
    features = np.eye(classes)[labels] + np.random.default_rng(0).normal(0, 0.1, (len(labels), classes))
    found = probabilities(fit(labels, classes, measured=features), np.eye(classes))
    assert found.argmax(axis=0).tolist() == list(range(classes))
    assert found.max() < 0.995


def test_features_that_say_nothing_give_the_training_prior():
    model = fit(np.array([0] * 7 + [1] * 2 + [2]), 3, flat=np.ones((10, 2)))
    np.testing.assert_allclose(probabilities(model, np.ones(2)), [0.7, 0.2, 0.1], atol=1e-3)


def test_a_category_of_one_patient_gives_no_certainty():
    labels = np.arange(200) % 2
    assert probabilities(fit(labels, site=np.eye(200)[:, [1]]), np.ones(1))[1] < 0.92


def test_the_order_of_the_rows_changes_nothing():
    features, labels, _ = cohort(60, [0, -1])
    patients = [f"p{row // 2}" for row in range(60)]
    one, other = (fit(labels[::step], 2, patients[::step], measured=features[::step]) for step in (1, -1))
    np.testing.assert_allclose(probabilities(one, features), probabilities(other, features), atol=1e-4)


def test_an_absent_class_is_refused():
    with pytest.raises(UserError, match="2 of the 3 classes"):
        fit(np.array([0, 0, 2, 2]), 3, measured=np.eye(4))
