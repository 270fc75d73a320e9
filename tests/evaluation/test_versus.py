from itertools import product

import numpy as np
import pandas as pd
import pytest
from lesionkit.evaluation.versus import paired_test, versus
from scipy import stats
from sklearn.metrics import roc_auc_score


def two_equal_models(rng, patients, shares=(0.6, 0.4), lesions=1, signals=(1.0, 1.0)):
    """Their errors are correlated, as are those of a patient's lesions, which mostly have one class."""
    owners = np.repeat(np.arange(patients), rng.integers(1, lesions + 1, patients))
    labels = rng.choice(len(shares), patients, p=shares)[owners]
    labels = np.where(rng.random(len(owners)) < 0.25, rng.choice(len(shares), len(owners), p=shares), labels)

    def noise():
        return 0.6 * rng.normal(size=(patients, len(shares)))[owners] + 0.4 * rng.normal(
            size=(len(owners), len(shares))
        )

    common = noise()
    return labels, *(common + noise() + signal * np.eye(len(shares))[labels] for signal in signals), owners


def as_table(labels, values, owners, classes="ab"):
    rows = pd.DataFrame(values, columns=[f"p_{name}" for name in classes])
    return rows.assign(case_id=rows.index.map(str), patient_id=owners, label=np.array(list(classes))[labels])


def wins(positives, negatives):
    return (np.sign(np.subtract.outer(positives, negatives)) + 1) / 2


@pytest.mark.parametrize("seed", range(3))
def test_p_and_interval_equal_delongs_by_every_pair(seed):
    labels, ours, theirs, owners = two_equal_models(np.random.default_rng(seed), 60, signals=(1.5, 0.8))
    theirs = theirs.round()  # With ties, as a reader's scores have.
    pairs = np.array([wins(one[labels == 1, 1], one[labels == 0, 1]) for one in (ours, theirs)])
    covariance = np.cov(pairs.mean(axis=2)) / pairs.shape[1] + np.cov(pairs.mean(axis=1)) / pairs.shape[2]
    contrast = np.array([1, -1])
    difference, error = contrast @ pairs.mean(axis=(1, 2)), np.sqrt(contrast @ covariance @ contrast)
    found = versus(as_table(labels, ours, owners), as_table(labels, theirs, owners)[::-1], [*"ab"])
    assert found["method"] == "DeLong"
    assert found["difference"] == pytest.approx(difference)
    assert found["p"] == pytest.approx(stats.chi2.sf((difference / error) ** 2, 1))
    assert found["interval"] == pytest.approx(difference + error * stats.norm.ppf([0.025, 0.975]))
    assert found["auc_interval"][0] < roc_auc_score(labels, theirs[:, 1]) < found["auc_interval"][1]


def test_with_several_lesions_the_variance_is_obuchowskis():
    labels, ours, theirs, owners = two_equal_models(np.random.default_rng(0), 40, lesions=4)
    gains = np.subtract(*(wins(one[labels == 1, 1], one[labels == 0, 1]) for one in (ours, theirs)))
    x, y = (
        np.array([(gains.mean(axis=axis) - gains.mean())[owners[labels == axis] == one].sum() for one in range(40)])
        for axis in (1, 0)
    )
    (m, n), (with_x, with_y) = gains.shape, (len(set(owners[labels == side])) for side in (1, 0))
    variance = with_x / (with_x - 1) * x @ x / m**2 + with_y / (with_y - 1) * y @ y / n**2 + 2 * 40 / 39 * x @ y / m / n
    found = versus(as_table(labels, ours, owners), as_table(labels, theirs, owners), [*"ab"])
    assert (found["method"], found["patients"], found["cases"]) == ("Obuchowski", 40, len(labels))
    assert found["p"] == pytest.approx(stats.chi2.sf(gains.mean() ** 2 / variance, 1))


def rejections(patients, shares, lesions, trials):
    rng, rejected = np.random.default_rng(0), []
    for _ in range(trials):
        (low, high), p = paired_test(*two_equal_models(rng, patients, shares, lesions))
        assert (p < 0.05) == (low > 0 or high < 0)
        rejected.append(p < 0.05)
    return np.mean(rejected)


@pytest.mark.parametrize(("shares", "lesions"), product([(0.7, 0.3), (0.5, 0.3, 0.2)], [1, 4]))
def test_a_true_null_is_rejected_3_to_7_times_in_100_and_the_interval_agrees(shares, lesions):
    assert 0.03 <= rejections(100, shares, lesions, trials=600) <= 0.07


def test_three_classes_are_compared_on_the_shared_cases():
    labels, ours, theirs, owners = two_equal_models(np.random.default_rng(0), 80, (0.4, 0.3, 0.3))
    found = versus(as_table(labels, ours, owners, "abc")[:70], as_table(labels, theirs, owners, "abc")[10:], [*"abc"])
    first, second = (roc_auc_score(np.eye(3)[labels[10:70]], one[10:70]) for one in (ours, theirs))
    assert (found["cases"], found["auc"], found["difference"]) == pytest.approx((60, second, first - second))


def test_what_the_cases_cannot_say_is_left_undefined():
    labels, owners = np.arange(8) % 2, np.arange(8)
    perfect = np.eye(2)[labels]
    assert paired_test(labels, perfect, perfect, owners) == ([0, 0], 1)
    assert paired_test(labels, perfect, perfect / 2, owners) == (None, 1)
    assert paired_test(labels, perfect, perfect * 0, owners) == (None, None)
    assert paired_test(labels[:3], perfect[:3], perfect[1:4], owners[:3]) == (None, None)
    one_class = as_table(labels * 0, perfect, owners)
    assert versus(one_class, one_class, [*"ab"])["p"] is None
