"""The assignment of a trainer that MONAI runs itself: `workflow.trainer.run()`, or `MonaiAlgo`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, count
from pathlib import Path

from lesionkit.cohort.case import Case
from lesionkit.files import exclusive
from lesionkit.learners.learner import Assignment, Fitted
from lesionkit.spec.storage import ENSEMBLE, RECORD, WEIGHTS
from lesionkit.workflows.cohort import training_cohort
from lesionkit.workflows.fitting import Fit
from lesionkit.workflows.job import TrainingJob
from lesionkit.workflows.run_state import RUN_FILE
from lesionkit.workflows.splits import single_split


def standalone_assignment(job: TrainingJob, cases: Sequence[Case]) -> Assignment:
    part, home = f"fold_{job.settings.fold}", job.settings.model_dir
    if not cases:
        images_alone = replace(job.declaration, covariates=())
        empty = job.dataset(()).subset((), images_alone)
        evaluator = lambda network, dataset: job.evaluator(network, dataset, None)  # noqa: E731
        return Assignment(empty, empty, images_alone, 0, part, home, None, False, _nothing, evaluator, _nothing)
    cohort = training_cohort(job, cases)
    fit = Fit(job, cohort, single_split(job, cohort.cases, part), part, home)

    @cache
    def folder() -> Path:
        """Nothing here can ask before it replaces a model, so it goes beside any that is there."""
        places = chain([home], (home / f"trainer_{number}" for number in count(1)))
        taken = () if job.settings.overwrite else (WEIGHTS, RECORD, ENSEMBLE, RUN_FILE)
        return next(place for place in places if not any((place / name).exists() for name in taken))

    def keep(fitted: Fitted) -> None:
        with exclusive(folder()):
            own = replace(fit, folder=folder())
            own.require_inputs_safe(own.folder)
            own.require_converged(own.save(fitted, test=False))

    return fit.assignment(None, keep)


def _nothing(_: object) -> None:
    pass
