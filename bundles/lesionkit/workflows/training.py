"""The run id `training`: one model, on one split."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from lesionkit.cohort.case import Case
from lesionkit.errors import UserError
from lesionkit.files import exclusive
from lesionkit.training import distributed
from lesionkit.workflows import results
from lesionkit.workflows.cohort import read_cases, training_cohort
from lesionkit.workflows.config import Config
from lesionkit.workflows.fitting import Fit
from lesionkit.workflows.run_state import RunState
from lesionkit.workflows.runner import TRAIN, run_id
from lesionkit.workflows.sources import adopt_settings
from lesionkit.workflows.splits import single_split
from lesionkit.workflows.study_results import write_study


def hold_folders(config: Config, cases: Sequence[Case], stack: ExitStack) -> None:
    """Lock `model_dir`, and find out now, not after a night of training, that the results cannot be written."""

    def hold() -> None:
        stack.enter_context(exclusive(Path(config["model_dir"])))
        results.result_files(config, cases, results.OF_TRAINING).require_writable()

    distributed.on_first_rank(hold)


@run_id(TRAIN, on_all_ranks=True)
def training(config: Config) -> None:
    if distributed.size() > 1 and not config["data_parallel"]:
        raise UserError("To train one model on several processes, add configs/multi_gpu_train.json to --config_file.")
    folder, part, cases = Path(config["model_dir"]), f"fold_{config['fold']}", read_cases(config)
    with ExitStack() as stack:
        hold_folders(config, cases, stack)
        state = distributed.on_first_rank(lambda: RunState(folder, config["overwrite"]))
        if not state.interrupted:
            distributed.on_first_rank(state.require_replaceable)
        config = adopt_settings(config, part, in_study=False)
        cohort = training_cohort(config, cases)
        fit = Fit(config, cohort, single_split(config, cohort.cases, part), part, folder)
        fit.require_inputs_safe(folder)
        trainer = fit.trainer(distributed.on_first_rank(lambda: state.begin(fit.identity)))
        trainer.run()

        def finish() -> None:
            record = fit.save(trainer)
            if not record["training"]["diverged"]:
                write_study(config, "training", cases, cohort, [fit], folder)
            state.finish(record["weights_sha256"])
            fit.require_converged(record)

        distributed.on_first_rank(finish)
