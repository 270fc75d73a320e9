"""The run ids `cross_validation` and `domain_shift`: several models, on scans that are prepared once."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from lesionkit.cohort.case import Case
from lesionkit.errors import Damaged, UserError, listing
from lesionkit.files import RUN_LOCK, exclusive, write_json
from lesionkit.model_files import ENSEMBLE, FORMAT_VERSION, scores_file
from lesionkit.models import read_study
from lesionkit.training import distributed
from lesionkit.training.trainer import FastTrainer
from lesionkit.training.turns import train_in_turns
from lesionkit.transaction import TRANSACTION_LOCK, commit, drafting
from lesionkit.workflows import splits
from lesionkit.workflows.cohort import Cohort, read_cases, training_cohort
from lesionkit.workflows.config import Config
from lesionkit.workflows.fitting import MODEL_FILES, Fit, now
from lesionkit.workflows.run_state import RUN_FILE, RunState
from lesionkit.workflows.runner import TRAIN, run_id
from lesionkit.workflows.sources import adopt_settings
from lesionkit.workflows.study_results import write_study
from lesionkit.workflows.training import hold_folders

logger = logging.getLogger(__name__)

_MARKERS = {"cross_validation": ENSEMBLE, "domain_shift": "domain_shift.json"}

Plan = Callable[[Config, Cohort], tuple[Cohort, dict[str, tuple[Cohort, splits.Split]]]]
"""Gives the study's cohort, and the cases and split of each part."""


@run_id(TRAIN, on_all_ranks=True)
def cross_validation(config: Config) -> None:
    cases = read_cases(config)
    first = f"fold_{min((case.fold for case in cases if case.fold is not None), default=0)}"

    def plan(config: Config, cohort: Cohort) -> tuple[Cohort, dict]:
        held_out = {case.patient_id for case in cohort.cases if case.split == "test"}
        cohort = cohort.without(
            {c.case_id: "held out by the split column" for c in cohort.cases if c.patient_id in held_out}
        )
        fold_of = splits.fold_of_patients(config.changed(fold=0), cohort.cases, first)
        folds = sorted({fold_of[case.patient_id] for case in cohort.cases})
        return cohort, {f"fold_{k}": (cohort, splits.fold_split(config, cohort.cases, fold_of, k)) for k in folds}

    _run_study(config, "cross_validation", cases, first, plan)


@run_id(TRAIN, on_all_ranks=True)
def domain_shift(config: Config) -> None:
    cases = read_cases(config)
    domains = sorted({case.domain for case in cases if case.domain})
    if len(domains) < 2:
        raise UserError(f"domain_shift needs two or more values in the column domain, but it has {domains or 'none'}.")
    if blank := [case.case_id for case in cases if not case.domain and (case.label or not config["task"].classes)]:
        raise UserError(f"domain_shift needs a domain for every case, but these have none:{listing(blank)}")

    def plan(config: Config, cohort: Cohort) -> tuple[Cohort, dict]:
        parts = {}
        for domain in domains:
            split, used = splits.domain_split(config, cohort.cases, domain)
            parts[splits.domain_part(domain)] = Cohort(cohort.dataset.subset(used), {}), split
        return cohort, parts

    _run_study(config, "domain_shift", cases, splits.domain_part(domains[0]), plan)


def _run_study(config: Config, run: str, cases: Sequence[Case], first: str, plan: Plan) -> None:
    home = Path(config["model_dir"])
    with ExitStack() as stack:
        hold_folders(config, cases, stack)
        earlier = distributed.on_first_rank(lambda: _earlier_study(home, run))
        # A finished study serves until the one that replaces it is complete.
        place = home / f"next_{run}" if earlier and earlier["finished_at"] and config["overwrite"] else home
        config = adopt_settings(config, first, in_study=True).changed(data_parallel=False)  # Ranks take whole folds.
        cohort, parts = plan(config, training_cohort(config, cases))
        fits = [Fit(config, own, split, part, place / part) for part, (own, split) in parts.items()]
        waiting = distributed.on_first_rank(lambda: _begin(config, home, place / _MARKERS[run], fits))
        own = [fit for fit in fits if fit.part in waiting][distributed.rank() :: distributed.size()]
        distributed.on_every_rank(lambda: _train(config, own))

        def finish() -> None:
            write_study(config, run, cases, cohort, fits, place)
            checksums = [fit.model().record["weights_sha256"] for fit in fits]
            unchanged = earlier and place == home and not waiting and earlier["finished_at"]
            _mark(place / _MARKERS[run], fits, weights_sha256=checksums, finished_at=unchanged or now())
            if earlier and place != home:
                _replace_study(place, run, list(parts), earlier["members"])

        distributed.on_first_rank(finish)


def _earlier_study(home: Path, run: str) -> dict[str, Any] | None:
    try:
        return read_study(home / _MARKERS[run])
    except Damaged:  # Each model says for itself which run made it.
        return {"members": [], "finished_at": now()}


def _mark(marker: Path, fits: Sequence[Fit], **entries: Any) -> None:
    write_json(marker, {"format_version": FORMAT_VERSION, "members": [fit.part for fit in fits], **entries})


def _begin(config: Config, home: Path, marker: Path, fits: Sequence[Fit]) -> list[str]:
    """The parts still to train. Any refusal comes now, before the first of them."""
    waiting = []
    for fit in fits:
        fit.require_inputs_safe(home / fit.part)
        state = RunState(fit.folder, config["overwrite"])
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


def _train(config: Config, fits: Sequence[Fit]) -> None:
    at_once, device = config["folds_at_once"], config["device"]
    if len(fits) <= 1 or (not at_once and (device.type != "cuda" or not config["cuda_graph"])):
        at_once = 1
    if not at_once:
        config["store"].fill(fits[0].cohort.dataset)  # The crops are shared, and must not count as one fold's need.
    train_in_turns((_train_one(fit, alone=at_once == 1) for fit in fits), device, at_once)


def _train_one(fit: Fit, alone: bool) -> Iterator[FastTrainer]:
    with exclusive(fit.folder):
        state = RunState(fit.folder, fit.config["overwrite"])
        trainer = fit.trainer(state.begin(fit.identity))
        yield from trainer.run_in_turns(alone)
        record = fit.save(trainer)
        state.finish(record["weights_sha256"])
        fit.require_converged(record)
