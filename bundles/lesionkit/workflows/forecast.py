"""What a run will take, measured on a few of its cases before the others are read."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from statistics import median_low

from lesionkit.cohort.case import Case
from lesionkit.cohort.folds import VALIDATION_SHARE
from lesionkit.compute import distributed
from lesionkit.errors import UserError
from lesionkit.learners.learner import Assignment, Cost
from lesionkit.workflows.cohort import declared
from lesionkit.workflows.job import TrainingJob

logger = logging.getLogger(__name__)

_SAMPLE, _MOST_TRIES = 4, 30
_PROGRAM_GB = 1.0
_TOO_LONG_SECONDS = 2 * 3600


def duration_in_words(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"


def forecast(job: TrainingJob, cases: Sequence[Case], models: int, share: float) -> Cost:
    """Of preparing `cases`, and of `models` that are each fitted to that `share` of them."""
    if not (usable := [case for case in cases if case.label or not job.declaration.classes]):
        return Cost()
    declaration = declared(job, usable).fitted([case.cells for case in usable])
    dataset, seconds, sound = job.dataset(usable), [], list[Case]()
    for case in [*{one.label: one for one in usable}.values(), *usable][:_MOST_TRIES]:
        if len(sound) < max(_SAMPLE, len(declaration.classes)) and case not in sound:
            started = time.perf_counter()
            sound += [] if dataset.subset([case]).prepare() else [case]
            seconds.append(time.perf_counter() - started)
    if not sound:  # Preparing them all will say why.
        return Cost()
    trial = Assignment(
        train=dataset.subset(sound * job.settings.batch_size, declaration),
        val=dataset.subset(sound, declaration),
        declaration=declaration,
        seed=0,
        part="trial",
        folder=job.settings.model_dir,
        run_key="trial",
        overwrite=False,
        start=lambda network: None,
        evaluator=lambda network, dataset: job.evaluator(network, dataset, None),
        keep=lambda fitted: None,
    )
    trained = round(len(usable) * share * (1 - VALIDATION_SHARE * job.learner.validates))
    cost = job.learner.cost(trial, len(usable), trained, models)
    return Cost(median_low(seconds) * len(usable) + cost.seconds, _PROGRAM_GB + cost.gb)


def announce(job: TrainingJob, cases: Sequence[Case], models: int, share: float) -> None:
    if distributed.rank():
        return
    with suppress(UserError):  # The run itself meets any fault, and says more of it.
        cost, on_cpu = forecast(job, cases, models, share), job.settings.device.type == "cpu"
        if not cost.seconds:
            return
        # A GPU is timed without its graphs and its compiled blocks.
        about = "about" if on_cpu and distributed.size() == 1 else "at most about"
        logger.info(
            "The whole run takes %s %s, and %.0f GB of memory.", about, duration_in_words(cost.seconds), cost.gb
        )
        if on_cpu and cost.seconds > _TOO_LONG_SECONDS:
            logger.warning(
                "That is long. The classifiers' run id auto gives the best model that fits --minutes, on a CPU too."
            )
