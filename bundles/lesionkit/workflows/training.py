"""The run id `training`: one model, on one split."""

from collections.abc import Sequence
from contextlib import ExitStack

from lesionkit.cohort.case import Case
from lesionkit.compute import distributed
from lesionkit.errors import UserError
from lesionkit.files import exclusive
from lesionkit.learners.learner import Fitted
from lesionkit.workflows import results
from lesionkit.workflows.assembly import Assembly
from lesionkit.workflows.cohort import training_cohort
from lesionkit.workflows.entry import run_id
from lesionkit.workflows.fitting import Fit
from lesionkit.workflows.forecast import announce
from lesionkit.workflows.job import TrainingJob
from lesionkit.workflows.run_state import RunState
from lesionkit.workflows.splits import single_split
from lesionkit.workflows.study_results import write_study


def hold_folders(job: TrainingJob, cases: Sequence[Case], stack: ExitStack) -> None:
    """Lock `model_dir`, and find out now if the results cannot be written, or the learner lacks something."""

    def hold() -> None:
        stack.enter_context(exclusive(job.settings.model_dir))
        results.result_files(job, cases, results.OF_TRAINING).require_writable()

    distributed.on_first_rank(hold)
    job.learner.prepare()


@run_id(Assembly.training_job, on_all_ranks=True)
def training(job: TrainingJob) -> None:
    if distributed.size() > 1 and not job.settings.data_parallel:
        raise UserError("To train one model on several processes, add the overlay configs/multi_gpu_train.json.")
    folder, part, cases = job.settings.model_dir, f"fold_{job.settings.fold}", job.read_cases(True)
    with ExitStack() as stack:
        hold_folders(job, cases, stack)
        state = distributed.on_first_rank(lambda: RunState(folder, job.settings.overwrite))
        if not state.interrupted:
            distributed.on_first_rank(state.require_replaceable)
        announce(job, cases, 1, 1 if job.settings.fold == "all" else 1 - 1 / job.settings.folds)
        cohort = training_cohort(job, cases)
        fit = Fit(job, cohort, single_split(job, cohort.cases, part), part, folder)
        fit.require_inputs_safe(folder)

        def keep(fitted: Fitted) -> None:
            record = fit.save(fitted)
            if not record.training.diverged:
                write_study(job, "training", cases, cohort, [fit], folder)
            state.finish(record.weights_sha256)
            fit.require_converged(record)

        fitted = job.learner.fit(fit.assignment(distributed.on_first_rank(lambda: state.begin(fit.identity)), keep))
        distributed.on_first_rank(lambda: keep(fitted))
