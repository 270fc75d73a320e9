"""What a model's inputs look like, and what to say of a case that does not look so."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import TypedDict

import numpy as np


class Appearance(TypedDict):
    sequences: list[list[float] | None]
    """A few statistics of each sequence that the case has."""
    contrasts: dict[str, list[float]]
    """For each possible mix-up, numbers that change their sign when it is made."""


FEWEST_CASES = 8
_FALSE_ALARMS = 0.02  # Shared among all the mix-ups.
_LEAST_EVIDENCE = 0.1  # A typical sound case scores 1, and its mixed-up copy -1.
_RIDGE = 0.1
_FAR = 3.5  # The root mean square of a sequence's z-scores.
_LEAST_SPREAD = 0.03
_CHECK_FOLDS, _MOST_CASES = 10, 1000


@dataclass(frozen=True)
class InputProfile:
    """Summaries of a cohort, which tell nothing of one case. It is plain data, as `model.json` holds it."""

    sequences: list[str]
    usual: list[tuple[list[float], list[float]] | None]
    """The centre and spread of each sequence's statistics, unless few cases have that sequence."""
    mixups: dict[str, list[float]]
    """Weights for a case's contrasts. Where their product is under -1, the mix-up explains the case."""

    @classmethod
    def fit(cls, sequences: Sequence[str], cases: Sequence[Appearance]) -> "InputProfile | None":
        """None for too few cases. A minority of faulty ones does no harm."""
        if len(cases) < FEWEST_CASES:
            return None
        cases = cases[:: 1 + len(cases) // _MOST_CASES]
        by_sequence = zip(*(case["sequences"] for case in cases), strict=True)
        usual = [_center_and_spread([row for row in rows if row]) for rows in by_sequence]
        names = sorted({name for case in cases for name in case["contrasts"]})
        contrasts = {name: [case["contrasts"][name] for case in cases if name in case["contrasts"]] for name in names}
        certainty = NormalDist().inv_cdf(1 - _FALSE_ALARMS / max(len(names), 1))
        mixups = {
            name: _detector(np.array(rows), certainty).tolist()
            for name, rows in contrasts.items()
            if len(rows) >= FEWEST_CASES
        }
        return cls(list(sequences), usual, mixups)

    def doubts(self, case: Appearance, others: str = "the training cases") -> list[str]:
        contrasts = case["contrasts"]
        scores = {name: np.dot(weights, contrasts[name]) for name, weights in self.mixups.items() if name in contrasts}
        if scores.pop("point", 0) < -1:
            return [f"the point fits {others} better with LPS and RAS swapped: is it in the right column?"]
        numbers = case["sequences"]
        if pairs := [[int(index) for index in pair.split()] for pair, score in scores.items() if score < -1]:
            one, other = min(pairs, key=lambda pair: sum(self._distances(_swapped(numbers, *pair))))
            names = f"{self.sequences[one]} and {self.sequences[other]}"
            return [f"{names} seem to be swapped: each looks as the other does in {others}"]
        distances = self._distances(numbers)
        far = [name for name, distance in zip(self.sequences, distances, strict=True) if distance > _FAR]
        return [f"{', '.join(far)} looks unlike that of {others}: is it the right scan and place?"] if far else []

    def _distances(self, numbers: Sequence[list[float] | None]) -> list[float]:
        return [
            float(np.sqrt(np.square(np.subtract(row, usual[0]) / usual[1]).mean())) if row and usual else 0.0
            for row, usual in zip(numbers, self.usual, strict=True)
        ]


def _center_and_spread(rows: Sequence[list[float]]) -> tuple[list[float], list[float]] | None:
    if len(rows) < FEWEST_CASES:
        return None
    spread = np.std(rows, axis=0) * (1 + 5 / len(rows))  # Few cases understate it.
    return np.median(rows, axis=0).tolist(), np.maximum(spread, _LEAST_SPREAD).tolist()


def _swapped(rows: Sequence, one: int, other: int) -> list:
    result = list(rows)
    result[one], result[other] = rows[other], rows[one]
    return result


def _detector(contrasts: np.ndarray, certainty: float) -> np.ndarray:
    """Ridge regression of cases against their mixed-up copies, scaled so that few sound cases score under -1."""
    scale = np.sqrt(np.square(contrasts).mean(axis=0)) + 1e-3
    rows = contrasts / scale
    for _ in range(2):  # The second time, without the cases that the first took for mixed up.
        inverse = np.linalg.inv(rows.T @ rows + _RIDGE * len(rows) * np.eye(len(scale)))
        weights, leverage = inverse @ rows.sum(axis=0), np.einsum("ij,jk,ik->i", rows, inverse, rows)
        left_out = (rows @ weights - leverage) / (1 - leverage)
        if (typical := np.median(left_out)) < _LEAST_EVIDENCE:  # These cases look the same either way.
            return np.zeros(len(scale))
        rows = rows[left_out > -typical / 2]
    spread = max(typical - np.percentile(left_out, 16), 0)
    return weights / scale / max(certainty * spread - typical, _LEAST_EVIDENCE * typical)


def doubts_within(sequences: Sequence[str], cases: Mapping[str, Appearance]) -> dict[str, list[str]]:
    """Each case of a cohort against a profile of the others."""
    ids = sorted(cases)
    found: dict[str, list[str]] = {}
    for fold in range(min(_CHECK_FOLDS, len(ids))):
        others = [cases[case_id] for index, case_id in enumerate(ids) if index % _CHECK_FOLDS != fold]
        if profile := InputProfile.fit(sequences, others):
            found |= {one: profile.doubts(cases[one], "the other cases") for one in ids[fold::_CHECK_FOLDS]}
    return found
