"""The run of `evaluate.json`, MONAI's usual overlay: a stored model on the validation split."""

import logging
from dataclasses import replace
from pathlib import Path

from ignite.engine import Engine, Events
from lesionkit.errors import UserError
from lesionkit.files import write_csv, write_json
from lesionkit.findings import so_far
from lesionkit.models import find_model
from lesionkit.result_sets import ResultSet
from lesionkit.workflows import results
from lesionkit.workflows.assembly import Assembly
from lesionkit.workflows.cohort import training_cohort
from lesionkit.workflows.entry import run_id
from lesionkit.workflows.inputs import input_files
from lesionkit.workflows.job import TrainingJob
from lesionkit.workflows.sources import FineTuning
from lesionkit.workflows.splits import single_split

logger = logging.getLogger(__name__)

_PREDICTIONS, _METRICS = "validation_predictions.csv", "validation_metrics.json"


class ModelCheckpointLoader:
    """Gives the evaluator the weights in `model_dir`. `MonaiAlgo` turns it off by its name, and brings its own."""

    def __init__(self, model_dir: str | Path, part: str) -> None:
        self.source, self.part = FineTuning(model_dir), part

    def attach(self, evaluator: Engine) -> None:
        evaluator.add_event_handler(Events.STARTED, self)

    def __call__(self, evaluator: Engine) -> None:
        evaluator.network.load_state_dict(self.source.model(self.part).weights())  # type: ignore[attr-defined]


def _job(assembly: Assembly) -> TrainingJob:
    """With the stored model's own crop and classes, as if it were about to be fine-tuned."""
    folder = assembly.settings.model_dir
    source = FineTuning(folder)
    if not source.holds_models():
        find_model(folder)  # It says what is missing.
    record = source.any_model(f"fold_{assembly.settings.fold}").record
    if not record.training.cases["val"]:
        raise UserError(f"The model in {folder} has no validation split. Score it with the run id evaluation.")
    classes = record.settings["classes"]
    return Assembly(assembly.config.changed(initial_model=str(folder), classes=classes)).training_job()


@run_id(_job)
def validate(job: TrainingJob) -> None:
    part, cases = f"fold_{job.settings.fold}", job.read_cases(True)
    files = ResultSet(job.settings.output_dir, "validation", [_PREDICTIONS, _METRICS], input_files(job, cases))
    files.require_writable()
    model = job.sources[0].model(part)
    job = replace(job, declaration=model.declaration, sources=[FineTuning(job.settings.model_dir).keeping_split()])
    cohort = training_cohort(job, cases)
    dataset = cohort.dataset.subset(single_split(job, cohort.cases, part).cases(cohort.cases, "val"), model.declaration)
    evaluator = job.evaluator(model.network().to(job.settings.device), dataset, None)
    table = results.with_case_columns(
        job.task.predict(evaluator, model.operating_point).table, dataset.data, dataset.facts
    )
    metrics = job.task.score(table) | {"model": model.name, "warnings": [one.text() for one in so_far()]}
    with files.writing("validation") as draft:
        write_csv(draft / _PREDICTIONS, table.assign(model=model.name))
        write_json(draft / _METRICS, metrics)
    logger.info("Validation cases chose the epoch and the calibration, so these are no test scores.")
    results.log_scores(job.settings.output_dir, metrics)
