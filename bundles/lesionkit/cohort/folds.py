"""Splits that keep each patient on one side, stratified by class.

They depend only on the seed and on the patients' ids and labels: not on row order, nor on a library's version.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lesionkit.cohort.case import Case
from lesionkit.errors import UserError, listing
from lesionkit.files import digest

VALIDATION_SHARE = 0.125


@dataclass(frozen=True)
class Split:
    """The role of each patient (`train`, `val` or `test`) in the training of one model."""

    fold: int | str
    roles: Mapping[str, str]
    folds: Mapping[str, int]
    """The fold in which each patient is tested. It is empty where the manifest's `split` column decides."""

    def cases(self, cases: Sequence[Case], role: str) -> tuple[Case, ...]:
        return tuple(case for case in cases if self.roles.get(case.patient_id) == role)


def patient_counts(cases: Sequence[Case]) -> Counter[str]:
    """How many patients have each class."""
    return Counter(label for _, label in {(case.patient_id, case.label) for case in cases} if label is not None)


def _strata(cases: Sequence[Case], salt: object) -> list[list[str]]:
    """Shuffled patients, grouped by their rarest class. The unlabelled come last, and so move no one else."""
    counts = patient_counts(cases)
    labels = defaultdict(set)
    for case in cases:
        labels[case.patient_id].add(case.label)
    strata = defaultdict(list)
    for patient in sorted(labels, key=lambda patient: digest([salt, patient])):
        known = (label for label in labels[patient] if label is not None)
        strata[min(known, key=lambda label: (counts[label], label), default=None)].append(patient)
    return [strata[label] for label in sorted(strata, key=lambda label: (label is None, label))]


def _given(cases: Sequence[Case], column: str) -> dict:
    """The manifest's own `split` or `fold` for each patient: for all of them, or for none."""
    given = {case.patient_id: getattr(case, column) for case in cases if getattr(case, column) is not None}
    if given and (blank := [case.case_id for case in cases if case.patient_id not in given]):
        raise UserError(f"The {column} column is filled in for some cases, but not for:{listing(blank)}")
    return given


def assign_folds(
    cases: Sequence[Case], folds: int, seed: int, fixed: Mapping[str, int] | None = None
) -> dict[str, int]:
    """Each patient's test fold: the manifest's, else the one in `fixed`, else dealt in turn within its class."""
    if given := _given(cases, "fold"):
        return given
    fixed = fixed or {}
    patients = [patient for stratum in _strata(cases, seed) for patient in stratum if patient not in fixed]
    return {patient: turn % folds for turn, patient in enumerate(patients)} | dict(fixed)


def with_validation(
    cases: Sequence[Case], roles: Mapping[str, str], salt: object, fixed: Mapping[str, str] | None = None
) -> dict[str, str]:
    """`roles`, with 12.5% of each class's training patients moved to validation, and at least one.

    A patient that `fixed` has in training or validation keeps that role.
    """
    if "val" in roles.values():
        return dict(roles)
    kept = {p: role for p, role in (fixed or {}).items() if role != "test" and roles.get(p) == "train"}
    result = {**roles, **kept}
    for stratum in _strata([case for case in cases if roles.get(case.patient_id) == "train"], salt):
        wanted = min(max(1, round(VALIDATION_SHARE * len(stratum))), len(stratum) - 1)
        present = sum(result[patient] == "val" for patient in stratum)
        free = [patient for patient in stratum if patient not in kept]
        result.update(dict.fromkeys(free[: max(wanted - present, 0)], "val"))
    return result


def make_split(
    cases: Sequence[Case],
    folds: Mapping[str, int],
    fold: int | str,
    seed: int,
    fixed_roles: Mapping[str, str] | None = None,
) -> Split:
    """Test on `fold`, or on nobody if it is "all"."""
    numbers = sorted(set(folds.values()))
    if fold != "all" and fold not in numbers:
        raise UserError(f"There is no fold {fold}. Set --fold to one of {', '.join(map(str, numbers))}, or to all.")
    roles = {case.patient_id: "test" if folds[case.patient_id] == fold else "train" for case in cases}
    return Split(fold, with_validation(cases, roles, [seed, fold], fixed_roles), folds)


def given_split(cases: Sequence[Case], seed: int, fixed_roles: Mapping[str, str] | None = None) -> Split | None:
    """The split that the manifest's `split` column lays down, if it has one."""
    roles = _given(cases, "split")
    return Split(0, with_validation(cases, roles, [seed, 0], fixed_roles), {}) if roles else None


def require_patients(cases: Sequence[Case], classes: Sequence[str], folds: int) -> None:
    """Each fold must be able to test every class, and leave one patient to train on and one to validate on."""
    counts = patient_counts(cases)
    fewest = min(counts[name] for name in classes)
    if fewest < folds or fewest - -(-fewest // folds) < 2:
        advice = f"Use --folds {fewest}, or add patients." if fewest >= 3 else "Each class needs at least 3 patients."
        tally = ", ".join(f"{name} {counts[name]}" for name in classes)
        raise UserError(f"Too few patients for --folds {folds}: {tally}. {advice}")


def require_trainable(cases: Sequence[Case], split: Split, classes: Sequence[str]) -> None:
    training = split.cases(cases, "train")
    if absent := [name for name in classes if not patient_counts(training)[name]]:
        raise UserError(
            f"Split {split.fold} has no {' or '.join(absent)} patient to train on. Add some, or change --folds."
        )
    if not training or not split.cases(cases, "val"):
        raise UserError(f"Split {split.fold} has too few patients for both training and validation. Add patients.")
