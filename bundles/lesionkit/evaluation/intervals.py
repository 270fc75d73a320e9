"""95% intervals over patients that keep their coverage in a small cohort, and at a perfect score.

A plain bootstrap cannot draw a mistake that the cohort lacks, so 3 of 3 would give "1 to 1". A share of cases gets the
exact binomial interval. Any other score gets a Bayesian bootstrap with one more patient, who is predicted
wrongly for one end of the interval and rightly for the other. For a share, the two methods are the same.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import TypeVar

import numpy as np
import pandas as pd
from lesionkit.evaluation.outcomes import Outcomes
from scipy.special import betaincinv

RESAMPLES = 1000
_WEIGHTS_AT_ONCE = 250_000
AUC_EXTRA_PATIENTS = 0.5
"""A rank can be only a little wrong, so the AUC needs less."""

Interval = list[float] | None
Key = TypeVar("Key")


def share_interval(hits: np.ndarray, counted: np.ndarray, owners: np.ndarray) -> Interval:
    """Clopper and Pearson's, for `hits` among the `counted` cases. `owners` numbers each case's patient.

    Where a patient has several cases, they count as Korn and Graubard's effective number.
    """
    sizes, successes = (np.bincount(owners, weights) for weights in (counted, hits & counted))
    if not (cases := sizes.sum()):
        return [0.0, 1.0]
    share = successes.sum() / cases
    fewest = cases**2 / np.square(sizes).sum()  # If all of a patient's cases always agree.
    variance = np.square(successes - share * sizes).sum() / cases**2
    trials = np.clip(share * (1 - share) / variance, fewest, cases) if variance > 1e-12 else fewest
    right, wrong = share * trials, (1 - share) * trials
    return [
        float(betaincinv(right, wrong + 1, 0.025)) if right else 0.0,
        float(betaincinv(right + 1, wrong, 0.975)) if wrong else 1.0,
    ]


def with_extra_cases(outcomes: Outcomes, rightly: bool) -> Outcomes:
    """One more case for each class and each other class: predicted with certainty, rightly or as that other."""
    count = outcomes.probabilities.shape[1]
    labels, others = np.array([pair for pair in product(range(count), repeat=2) if pair[0] != pair[1]]).T
    predictions = labels if rightly else others
    return Outcomes(
        np.r_[outcomes.labels, labels],
        np.r_[outcomes.predictions, predictions],
        np.vstack([outcomes.probabilities, np.eye(count)[predictions]]),
    )


def patient_numbers(patients: Sequence[str]) -> np.ndarray:
    return pd.factorize(pd.Series(patients), sort=True)[0]


def resampled_intervals(
    scores: Callable[[bool, np.ndarray], Mapping[Key, np.ndarray]],
    owners: np.ndarray,
    classes: int,
    extra_patients: float = 1,
) -> dict[Key, Interval]:
    """`scores(rightly, weights)` scores `with_extra_cases` under each row of `weights`."""
    rng, patients, extra = np.random.default_rng(0), owners.max() + 1, classes * (classes - 1)
    ends: tuple[list, list] = ([], [])
    extra_weights = rng.gamma(extra_patients / extra, size=(RESAMPLES, extra)) * len(owners) / patients
    for more in np.array_split(extra_weights, min(RESAMPLES, 1 + RESAMPLES * len(owners) // _WEIGHTS_AT_ONCE)):
        own = rng.exponential(size=(len(more), patients))[:, owners]
        for rightly, blocks in zip((False, True), ends, strict=True):
            blocks.append(scores(rightly, np.hstack([own, more])))
    found: dict[Key, Interval] = {}
    for key in ends[0][0]:
        draws = np.array([np.concatenate([block[key] for block in blocks]) for blocks in ends])
        low, high = np.percentile(draws, [2.5, 97.5], axis=1)
        found[key] = [float(low.min()), float(high.max())]
    return found


def around(estimate: float, interval: Interval) -> Interval:
    """None for an undefined score. Otherwise the interval, which always holds the estimate."""
    if interval is None or not np.isfinite([estimate, *interval]).all():
        return None
    return [min(interval[0], estimate), max(interval[1], estimate)]
