"""The splits of a run, from its settings, its manifest and the stage 1 that it builds on."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from lesionkit.cohort import folds
from lesionkit.cohort.case import Case
from lesionkit.cohort.folds import Split
from lesionkit.cohort.patients import look_up
from lesionkit.errors import UserError
from lesionkit.files import file_name
from lesionkit.workflows.job import TrainingJob

logger = logging.getLogger(__name__)


def _adopted(job: TrainingJob, part: str, cases: Sequence[Case], what: str) -> dict[str, Any]:
    """The `folds` or `roles` that a source has fixed for these patients."""
    adopted: dict[str, Any] = {}
    for source in job.sources:
        if source.fixes_split and (patients := source.model(part).record.patients):
            theirs: Mapping[str, Any] = patients.folds if what == "folds" else patients.roles
            adopted |= {c.patient_id: found for c in cases if (found := look_up(theirs, c.patient_id)) is not None}
    return adopted


def fold_count(job: TrainingJob, cases: Sequence[Case]) -> int:
    """The manifest's own, or else the setting."""
    return len({case.fold for case in cases} - {None}) or job.settings.folds


def fold_of_patients(job: TrainingJob, cases: Sequence[Case], part: str, tests: bool = True) -> dict[str, int]:
    fixed = _adopted(job, part, cases, "folds")
    count = job.settings.folds
    if fixed:
        count = next(source for source in job.sources if source.fixes_split).model(part).record.settings["folds"]
        logger.info("Keeping the trained model's %d folds for the %d patients that it knows.", count, len(fixed))
    elif job.declaration.classes and tests and all(case.fold is None for case in cases):
        folds.require_patients(cases, job.declaration.classes, count)
    return folds.assign_folds(cases, count, job.settings.seed, fixed)


def fold_split(job: TrainingJob, cases: Sequence[Case], fold_of: dict[str, int], fold: int | str) -> Split:
    return folds.make_split(cases, fold_of, fold, job.settings.seed, _adopted(job, f"fold_{fold}", cases, "roles"))


def single_split(job: TrainingJob, cases: Sequence[Case], part: str) -> Split:
    """The manifest's `split` column if it has one, and else the fold that the settings name."""
    roles = _adopted(job, part, cases, "roles")
    given = None if job.settings.fold == "all" else folds.given_split(cases, job.settings.seed, roles)
    return given or folds.make_split(
        cases,
        fold_of_patients(job, cases, part, job.settings.fold != "all"),
        job.settings.fold,
        job.settings.seed,
        roles,
    )


def domain_part(domain: str) -> str:
    return f"domain_{file_name(domain)}"


def domain_split(job: TrainingJob, cases: Sequence[Case], domain: str) -> tuple[Split, list[Case]]:
    """Train and validate on `domain` alone, and test on the others. A patient who is in both is not tested."""
    source = {case.patient_id for case in cases if case.domain == domain}
    used = [case for case in cases if case.domain == domain or case.patient_id not in source]
    roles = {case.patient_id: "train" if case.patient_id in source else "test" for case in used}
    if "test" not in roles.values():
        raise UserError(f"Every patient has a scan in the domain {domain}, so there is nobody left to test on.")
    fixed = _adopted(job, domain_part(domain), used, "roles")
    return Split(domain, folds.with_validation(used, roles, [job.settings.seed, domain], fixed), {}), used
