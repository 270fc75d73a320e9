"""The run id `training`: one model, on one split."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile

from lesionkit.errors import UserError
from lesionkit.files import exclusive
from lesionkit.training import distributed
from lesionkit.training.handlers import diverged
from lesionkit.workflows.cohort import training_cohort
from lesionkit.workflows.config import Config
from lesionkit.workflows.fitting import Fit
from lesionkit.workflows.run_state import RunState
from lesionkit.workflows.runner import TRAIN, run_id
from lesionkit.workflows.sources import adopt_settings
from lesionkit.workflows.splits import single_split
from lesionkit.workflows.study_results import write_study


def hold_folders(config: Config, stack: ExitStack) -> None:
    """Lock `model_dir`, and find out now, not after a night of training, that `output_dir` cannot be written."""

    def hold() -> None:
        stack.enter_context(exclusive(Path(config["model_dir"])))
        Path(config["output_dir"]).mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=config["output_dir"]):
            pass

    distributed.on_first_rank(hold)


@run_id(TRAIN, on_all_ranks=True)
def training(config: Config) -> None:
    if distributed.size() > 1 and not config["data_parallel"]:
        raise UserError("To train one model on several processes, add configs/multi_gpu_train.json to --config_file.")
    folder = Path(config["model_dir"])
    part = f"fold_{config['fold']}"
    with ExitStack() as stack:
        hold_folders(config, stack)
        state = distributed.on_first_rank(lambda: RunState(folder, config["overwrite"]))
        if not state.interrupted:
            distributed.on_first_rank(state.require_replaceable)
        config = adopt_settings(config, part)
        cohort = training_cohort(config)
        fit = Fit(config, cohort, single_split(config, cohort.cases, part), part, folder)
        distributed.on_first_rank(lambda: state.begin(fit.identity, study=""))
        trainer = fit.trainer()
        trainer.run()

        def finish() -> None:
            fit.save(trainer)
            if not diverged(trainer.history[-1]):
                write_study(config, "training", cohort, [fit])
            state.finish()
            fit.model()

        distributed.on_first_rank(finish)
