"""The run ids `cross_validation` and `domain_shift`: several models, on scans that are prepared once."""

import gc
import logging
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import torch

from lesionkit.errors import UserError, listing
from lesionkit.files import exclusive, read_json, write_json
from lesionkit.models import ENSEMBLE
from lesionkit.training import distributed
from lesionkit.workflows import splits
from lesionkit.workflows.cohort import Cohort, read_cases, training_cohort
from lesionkit.workflows.config import Config
from lesionkit.workflows.fitting import Fit, now
from lesionkit.workflows.run_state import RunState
from lesionkit.workflows.runner import TRAIN, run_id
from lesionkit.workflows.sources import adopt_settings
from lesionkit.workflows.study_results import write_study
from lesionkit.workflows.training import hold_folders

logger = logging.getLogger(__name__)

_GPU_GB_A_FOLD = 10


@run_id(TRAIN, on_all_ranks=True)
def cross_validation(config: Config) -> None:
    first = f"fold_{min((case.fold for case in read_cases(config) if case.fold is not None), default=0)}"

    def plan(config: Config, cohort: Cohort) -> tuple[Cohort, list[Fit]]:
        held_out = {case.patient_id for case in cohort.cases if case.split == "test"}
        cohort = cohort.without(
            {c.case_id: "held out by the split column" for c in cohort.cases if c.patient_id in held_out}
        )
        fold_of = splits.fold_of_patients(config.changed(fold=0), cohort.cases, first)
        folds = sorted({fold_of[case.patient_id] for case in cohort.cases})
        return cohort, [
            _fit(config, cohort, splits.fold_split(config, cohort.cases, fold_of, k), f"fold_{k}") for k in folds
        ]

    _run_study(config, "cross_validation", ENSEMBLE, first, plan)


@run_id(TRAIN, on_all_ranks=True)
def domain_shift(config: Config) -> None:
    cases = read_cases(config)
    domains = sorted({case.domain for case in cases if case.domain})
    if len(domains) < 2:
        raise UserError(f"domain_shift needs two or more values in the column domain, but it has {domains or 'none'}.")
    if blank := [case.case_id for case in cases if not case.domain and (case.label or not config["task"].classes)]:
        raise UserError(f"domain_shift needs a domain for every case, but these have none:{listing(blank)}")

    def plan(config: Config, cohort: Cohort) -> tuple[Cohort, list[Fit]]:
        fits = []
        for domain in domains:
            split, used = splits.domain_split(config, cohort.cases, domain)
            fits.append(_fit(config, Cohort(cohort.dataset.subset(used), {}), split, splits.domain_part(domain)))
        return cohort, fits

    _run_study(config, "domain_shift", "domain_shift.json", splits.domain_part(domains[0]), plan)


def _fit(config: Config, cohort: Cohort, split: splits.Split, part: str) -> Fit:
    return Fit(config, cohort, split, part, Path(config["model_dir"]) / part)


def _run_study(
    config: Config, run: str, marker_name: str, first: str, plan: Callable[[Config, Cohort], tuple[Cohort, list[Fit]]]
) -> None:
    marker = Path(config["model_dir"]) / marker_name
    with ExitStack() as stack:
        hold_folders(config, stack)
        config = adopt_settings(config, first).changed(data_parallel=False)  # Ranks take whole folds.
        cohort, fits = plan(config, training_cohort(config))
        study, waiting = distributed.on_first_rank(lambda: _begin(config, marker, fits))
        own = [fit for fit in fits if fit.part in waiting][distributed.rank() :: distributed.size()]
        distributed.on_every_rank(lambda: _train(config, own, study))

        def finish() -> None:
            write_study(config, run, cohort, fits)
            write_json(marker, {**read_json(marker), "finished_at": now()})

        distributed.on_first_rank(finish)


def _begin(config: Config, marker: Path, fits: Sequence[Fit]) -> tuple[str, list[str]]:
    """The study's name, and the parts still to train. Any refusal comes now, before the first of them."""
    earlier = read_json(marker) if marker.is_file() else None
    # An interrupted study keeps its name even with --overwrite, so that the same command resumes it.
    study = earlier["study"] if earlier and not (earlier["finished_at"] and config["overwrite"]) else uuid.uuid4().hex
    waiting = []
    for fit in fits:
        state = RunState(fit.folder, config["overwrite"])
        if state.is_done(fit.identity, study):
            logger.info("Skipping %s, which is finished.", fit.part)
        else:
            state.require_startable(fit.identity)
            waiting.append(fit.part)
    members = [fit.part for fit in fits]
    if waiting or not earlier or earlier["members"] != members:
        write_json(marker, {"format_version": 1, "study": study, "members": members, "finished_at": None})
    return study, waiting


def _train(config: Config, fits: Sequence[Fit], study: str) -> None:
    """Folds that train at once take turns to launch an update, each on its own stream, and so fill the GPU."""
    if not fits:
        return
    at_once = min(config["folds_at_once"] or _room_for_folds(config, fits), len(fits))
    waiting = deque(_train_one(fit, study, at_once) for fit in fits)
    active: deque[Iterator[None]] = deque()
    try:
        while waiting or active:
            while waiting and len(active) < at_once:
                active.append(waiting.popleft())
            if next(active[0], "done") == "done":
                active.popleft()
                gc.collect()  # A trainer is full of cycles, and holds its graphs' memory.
            else:
                active.rotate(-1)
    finally:
        active.clear()


def _room_for_folds(config: Config, fits: Sequence[Fit]) -> int:
    if config["device"].type != "cuda" or not config["cuda_graph"]:
        return 1
    config["store"].fill(fits[0].cohort.dataset)
    return max(1, torch.cuda.mem_get_info(config["device"])[0] // (_GPU_GB_A_FOLD * 2**30))


def _train_one(fit: Fit, study: str, at_once: int) -> Iterator[None]:
    with exclusive(fit.folder):
        state = RunState(fit.folder, fit.config["overwrite"])
        state.begin(fit.identity, study)
        trainer = fit.trainer()
        trainer.sharing = at_once
        yield from trainer.run_in_turns()
        fit.save(trainer)
        state.finish()
        fit.model()
