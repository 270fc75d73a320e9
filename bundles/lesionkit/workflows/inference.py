"""The run ids `inference`, `evaluation` and `robustness`."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd
from lesionkit.augmentation.perturbations import Perturbation
from lesionkit.cohort.case import Case
from lesionkit.errors import UserError
from lesionkit.evaluation.baseline import comparator_predictions
from lesionkit.evaluation.cautions import warn_of_training
from lesionkit.evaluation.robustness import predict_perturbed
from lesionkit.evaluation.shortcuts import shortcuts
from lesionkit.evaluation.summary import without_scores
from lesionkit.evaluation.task import Predictions
from lesionkit.files import write_csv
from lesionkit.findings import warn
from lesionkit.models import TrainedModel
from lesionkit.result_sets import ResultSet
from lesionkit.workflows import results
from lesionkit.workflows.assembly import Assembly
from lesionkit.workflows.cohort import Cohort, by_case, crop_cases, warn_of_left_out, with_patients_merged
from lesionkit.workflows.entry import run_id
from lesionkit.workflows.job import PredictionJob
from lesionkit.workflows.seen import blind_spot, seen_cases

logger = logging.getLogger(__name__)


@dataclass
class Session:
    """A trained model with the cases of a manifest. The bad ones are in `cohort.excluded`."""

    job: PredictionJob
    model: TrainedModel
    cases: Sequence[Case]
    cohort: Cohort
    files: ResultSet

    @classmethod
    def start(
        cls, job: PredictionJob, scoring: bool, files: Callable[[PredictionJob, Sequence[Case]], ResultSet]
    ) -> "Session":
        model = job.model
        members = len(model.folders)
        place = f"{members} folds in {model.folders[0].parent}" if members > 1 else model.folders[0]
        logger.info("Model %s: %s.", model.name, place)
        warn_of_training([record for record in model.records if record.training.diverged])
        cases = job.read_cases(scoring)
        if scoring and model.classes and all(case.label is None for case in cases):
            raise UserError(
                f"No case has a label to score against. The column label takes: {', '.join(model.classes)}."
            )
        (to_write := files(job, cases)).require_writable()
        dataset, problems = crop_cases(job, cases, model)
        if scoring:
            dataset = with_patients_merged(dataset)
            merged = {case.case_id: case for case in dataset.data}
            cases = [merged.get(case.case_id, case) for case in cases]
        return cls(job, model, cases, Cohort(dataset, problems), to_write)

    def predict(self, output_dir: Path | None = None, perturbation: Perturbation | None = None) -> Predictions:
        if not self.cohort.cases:
            return Predictions(pd.DataFrame(columns=["case_id", "prediction", *(f"p_{c}" for c in self.model.classes)]))
        evaluator = self.job.evaluator(self.cohort.dataset, perturbation)
        return self.job.task.predict(evaluator, self.model.operating_point, output_dir)

    @cached_property
    def seen(self) -> list[str]:
        return seen_cases(self.model, self.cohort)

    def table(self, predictions: Predictions | None) -> pd.DataFrame:
        """A row for each case. `seen` is blank where that is not known."""
        ids = [case.case_id for case in self.cohort.cases]
        predicted = predictions.table if predictions else pd.DataFrame({"case_id": ids}, dtype=str)
        results.require_accounted_for(self.cases, predicted["case_id"], self.cohort.excluded)
        table = results.with_case_columns(predicted, self.cases, self.cohort.dataset.facts, self.cohort.excluded)
        seen = dict.fromkeys(ids if self.model.knows_all("scans") else (), False) | dict.fromkeys(self.seen, True)
        return table.assign(model=self.model.name, seen=table["case_id"].map(seen).astype("boolean"))

    def comparators(self, ids: set[str]) -> dict[str, pd.DataFrame]:
        """The answers of the plain models that are stored with this one."""
        cases, model = [case for case in self.cohort.cases if case.case_id in ids], self.model
        return comparator_predictions(
            model.comparators if cases else {}, cases, self.cohort.dataset.facts, model.declaration
        )

    def require_no_bad_cases(self) -> None:
        if problems := self.cohort.excluded:
            raise UserError(f"{len(problems)} of {len(self.cases)} case(s) could not be predicted:{by_case(problems)}")


def _result_files(names: Sequence[str], job: PredictionJob, cases: Sequence[Case]) -> ResultSet:
    return results.result_files(job, cases, [*job.task.folders, *names])


@run_id(Assembly.prediction_job)
def inference(job: PredictionJob) -> None:
    session = Session.start(job, scoring=False, files=partial(_result_files, [results.PREDICTIONS]))
    with session.files.writing("inference") as draft:
        write_csv(draft / results.PREDICTIONS, session.table(session.predict(draft)))
    logger.info("Predicted %d case(s): %s", len(session.cohort.cases), session.files.folder / results.PREDICTIONS)
    session.require_no_bad_cases()


@run_id(Assembly.prediction_job)
def evaluation(job: PredictionJob) -> None:
    _score(Session.start(job, scoring=True, files=partial(_result_files, results.SCORED)), "evaluation")


@run_id(Assembly.prediction_job)
def robustness(job: PredictionJob) -> None:
    session = Session.start(job, scoring=True, files=partial(_result_files, results.SCORED))
    voxel_mm = session.model.record.settings["voxel_mm"]
    perturbed = predict_perturbed(lambda one: session.predict(perturbation=one).table, job.settings.seed, voxel_mm)
    _score(session, "robustness", perturbed)


def _score(session: Session, run: str, perturbed: pd.DataFrame | None = None) -> None:
    with session.files.writing(run) as draft:
        metrics = _write_scores(session, run, draft, perturbed)
    results.log_results(session.job, metrics)
    session.require_no_bad_cases()


def _write_scores(session: Session, run: str, draft: Path, perturbed: pd.DataFrame | None) -> dict[str, Any]:
    """The scores are those of the cases that are new to the model. The others are scored apart, under `seen`."""
    job, model, predictions = session.job, session.model, session.predict(draft)
    table = session.table(predictions)
    unlabelled = {case.case_id: "unlabelled" for case in session.cases if model.classes and not case.label}
    if excluded := unlabelled | dict(session.cohort.excluded):
        warn_of_left_out(excluded)
    scored = table[~table["case_id"].isin(excluded)]
    if scored.empty:
        session.require_no_bad_cases()
    is_seen = scored["case_id"].isin(session.seen)
    new, seen = scored[~is_seen], scored[is_seen]
    results.require_accounted_for(session.cases, new["case_id"], seen["case_id"], excluded)
    _warn_of_seen(model, seen["case_id"].tolist(), len(scored))
    shown = seen if new.empty else new
    comparators = session.comparators(set(new["case_id"]))
    results.write_comparators(draft, comparators)
    scores, by_level = results.scores_of(job, session.cases, shown, perturbed, [model], comparators)
    if new.empty:
        scores = without_scores(scores) | {"seen": scores}
    elif len(seen):
        scores["seen"] = results.scores_of(job, session.cases, seen, None, [model], {})[0]
    metrics = scores | _context(session, run, set(new["case_id"])) | results.exclusions(job, session.cases, excluded)
    metrics = results.write_scores(job, draft, metrics, table, None if new.empty else by_level)
    dataset = session.cohort.dataset
    results.write_report(
        job, draft, metrics, shown, dataset, model, predictions.embeddings, robustness=by_level, comparators=comparators
    )
    return metrics


def _warn_of_seen(model: TrainedModel, seen: Sequence[str], cases: int) -> None:
    if len(seen) == cases:
        warn(f"The model was trained or validated on the patients of all {cases} cases, so there is no test score.")
    elif seen:
        warn(
            f"The model was trained or validated on the patients of {len(seen)} of these {cases} cases. "
            f"The scores are of the other {cases - len(seen)}.",
            seen,
        )
    if len(seen) < cases and (unknown := blind_spot(model)):
        warn(unknown)


def _context(session: Session, run: str, scored: set[str]) -> dict[str, Any]:
    model = session.model
    entries: dict[str, Any] = {
        "run": run,
        "bundle": model.record.bundle,
        "model": model.name,
        "cases_seen_in_training": len(session.seen) if session.seen or model.knows_all("scans") else None,
        "training_seconds": model.training_seconds,
        "parameters": model.record.training.parameters,
    }
    if model.classes:
        entries["operating_points"] = {"model": model.operating_point}
        entries |= shortcuts([case for case in session.cases if case.case_id in scored], model.declaration)
    return entries
