"""The run ids `cross_validation` and `domain_shift`: several models, on scans that are prepared once."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lesionkit.cohort.case import Case
from lesionkit.compute import distributed
from lesionkit.errors import Damaged, UserError, listing
from lesionkit.files import RUN_LOCK, exclusive, write_json
from lesionkit.learners.learner import Assignment, Fitted
from lesionkit.models import read_study
from lesionkit.spec.record import FORMAT_VERSION
from lesionkit.spec.storage import ENSEMBLE, scores_file
from lesionkit.transaction import TRANSACTION_LOCK, commit, drafting
from lesionkit.workflows import splits
from lesionkit.workflows.assembly import Assembly
from lesionkit.workflows.cohort import Cohort, training_cohort
from lesionkit.workflows.entry import run_id
from lesionkit.workflows.fitting import MODEL_FILES, Fit, now
from lesionkit.workflows.forecast import announce
from lesionkit.workflows.job import TrainingJob
from lesionkit.workflows.run_state import RUN_FILE, RunState
from lesionkit.workflows.study_results import write_study
from lesionkit.workflows.training import hold_folders

logger = logging.getLogger(__name__)

_MARKERS = {"cross_validation": ENSEMBLE, "domain_shift": "domain_shift.json"}

Parts = dict[str, tuple[Cohort, splits.Split]]
Plan = Callable[[Cohort], tuple[Cohort, Parts]]
"""Gives the study's cohort, and the cases and split of each part."""


def fold_parts(job: TrainingJob, cases: Sequence[Case], cohort: Cohort) -> tuple[Cohort, Parts]:
    first = f"fold_{min((case.fold for case in cases if case.fold is not None), default=0)}"
    held_out = {case.patient_id for case in cohort.cases if case.split == "test"}
    cohort = cohort.without(
        {c.case_id: "held out by the split column" for c in cohort.cases if c.patient_id in held_out}
    )
    fold_of = splits.fold_of_patients(job, cohort.cases, first)
    folds = sorted({fold_of[case.patient_id] for case in cohort.cases})
    return cohort, {f"fold_{k}": (cohort, splits.fold_split(job, cohort.cases, fold_of, k)) for k in folds}


def cross_validate(job: TrainingJob) -> list[Fit]:
    cases = job.read_cases(True)
    folds = splits.fold_count(job, cases)
    return _run_study(job, "cross_validation", cases, partial(fold_parts, job, cases), folds, 1 - 1 / folds)


@run_id(partial(Assembly.training_job, study="fold"), on_all_ranks=True)
def cross_validation(job: TrainingJob) -> None:
    cross_validate(job)


@run_id(partial(Assembly.training_job, study="domain"), on_all_ranks=True)
def domain_shift(job: TrainingJob) -> None:
    cases = job.read_cases(True)
    domains = sorted({case.domain for case in cases if case.domain})
    if len(domains) < 2:
        raise UserError(f"domain_shift needs two or more values in the column domain, but it has {domains or 'none'}.")
    if blank := [case.case_id for case in cases if not case.domain and (case.label or not job.declaration.classes)]:
        raise UserError(f"domain_shift needs a domain for every case, but these have none:{listing(blank)}")

    def plan(cohort: Cohort) -> tuple[Cohort, dict]:
        parts = {}
        for domain in domains:
            split, used = splits.domain_split(job, cohort.cases, domain)
            parts[splits.domain_part(domain)] = Cohort(cohort.dataset.subset(used), {}), split
        return cohort, parts

    _run_study(job, "domain_shift", cases, plan, len(domains), 1 / len(domains))


def _run_study(job: TrainingJob, run: str, cases: Sequence[Case], plan: Plan, models: int, share: float) -> list[Fit]:
    """Each of the `models` is fitted to about that `share` of the cases."""
    home = job.settings.model_dir
    with ExitStack() as stack:
        hold_folders(job, cases, stack)
        earlier = distributed.on_first_rank(lambda: _earlier_study(home, run))
        # A finished study serves until the one that replaces it is complete.
        place = home / f"next_{run}" if earlier and earlier["finished_at"] and job.settings.overwrite else home
        if job.forecasts and (place != home or not earlier or not earlier["finished_at"]):
            announce(job, cases, models, share)
        cohort, parts = plan(training_cohort(job, cases))
        fits = [Fit(job, own, split, part, place / part) for part, (own, split) in parts.items()]
        waiting = distributed.on_first_rank(lambda: _begin(job, home, place / _MARKERS[run], fits))
        own = [fit for fit in fits if fit.part in waiting][distributed.rank() :: distributed.size()]
        openings = [partial(_opened, fit, len(own) - 1 - number) for number, fit in enumerate(own)]
        distributed.on_every_rank(lambda: job.learner.fit_each(openings))

        def finish() -> None:
            write_study(job, run, cases, cohort, fits, place)
            checksums = [fit.model().record.weights_sha256 for fit in fits]
            unchanged = earlier and place == home and not waiting and earlier["finished_at"]
            _mark(place / _MARKERS[run], fits, weights_sha256=checksums, finished_at=unchanged or now())
            if earlier and place != home:
                _replace_study(place, run, list(parts), earlier["members"])

        distributed.on_first_rank(finish)
    return fits


def _earlier_study(home: Path, run: str) -> dict[str, Any] | None:
    try:
        return read_study(home / _MARKERS[run])
    except Damaged:  # Each model says for itself which run made it.
        return {"members": [], "finished_at": now()}


def _mark(marker: Path, fits: Sequence[Fit], **entries: Any) -> None:
    write_json(marker, {"format_version": FORMAT_VERSION, "members": [fit.part for fit in fits], **entries})


def _begin(job: TrainingJob, home: Path, marker: Path, fits: Sequence[Fit]) -> list[str]:
    """The parts still to train. Any refusal comes now, before the first of them."""
    waiting = []
    for fit in fits:
        fit.require_inputs_safe(home / fit.part)
        state = RunState(fit.folder, job.settings.overwrite)
        if state.is_done(fit.identity):
            logger.info("Skipping %s, which is finished.", fit.part)
        else:
            state.require_startable(fit.identity)
            waiting.append(fit.part)
    if waiting:
        _mark(marker, fits, finished_at=None)
    return waiting


def _replace_study(draft: Path, run: str, members: Sequence[str], earlier_members: Sequence[str]) -> None:
    def files(parts: Sequence[str]) -> list[str]:
        return [f"{part}/{name}" for part in parts for name in (*MODEL_FILES, RUN_FILE, RUN_LOCK, TRANSACTION_LOCK)]

    with drafting(draft.parent):
        new = [*files(members), scores_file(draft, run).name, _MARKERS[run]]
        commit(draft, new, files([*members, *earlier_members]))
    for part in set(earlier_members) - set(members):
        with suppress(OSError):  # The user may keep other files there.
            (draft.parent / part).rmdir()


@contextmanager
def _opened(fit: Fit, later: int) -> Iterator[Assignment]:
    with exclusive(fit.folder):
        state = RunState(fit.folder, fit.job.settings.overwrite)

        def keep(fitted: Fitted) -> None:
            record = fit.save(fitted)
            state.finish(record.weights_sha256)
            fit.require_converged(record)

        yield replace(fit.assignment(state.begin(fit.identity), keep), later=later)
