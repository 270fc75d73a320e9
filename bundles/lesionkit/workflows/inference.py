"""The run ids `inference`, `evaluation` and `robustness`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lesionkit.cohort.case import Case
from lesionkit.errors import UserError, listing
from lesionkit.evaluation.robustness import predict_perturbed
from lesionkit.evaluation.task import Predictions
from lesionkit.files import write_csv
from lesionkit.models import TrainedModel
from lesionkit.workflows import results
from lesionkit.workflows.cohort import Cohort, by_case, crop_cases, read_cases
from lesionkit.workflows.config import Config
from lesionkit.workflows.runner import INFERENCE, run_id
from lesionkit.workflows.sources import seen_cases
from lesionkit.workflows.study_results import domain_entry

logger = logging.getLogger(__name__)


@dataclass
class Session:
    """A trained model with the cases of a manifest. The bad ones are in `cohort.excluded`."""

    config: Config
    model: TrainedModel
    cases: Sequence[Case]
    cohort: Cohort

    @classmethod
    def start(cls, config: Config, scoring: bool) -> "Session":
        model, network = config["model"], config["network"]
        members = len(model.folders)
        logger.info("Model: %s.", f"{members} folds in {model.folders[0].parent}" if members > 1 else model.folders[0])
        cases = read_cases(config, check_leaks=scoring)
        if scoring and model.classes and all(case.label is None for case in cases):
            raise UserError(
                f"No case has a label to score against. The column label takes: {', '.join(model.classes)}."
            )
        dataset, problems = crop_cases(config, cases)
        config = config.changed(model=model, network=network, dataset=dataset)
        return cls(config, model, cases, Cohort(dataset, problems))

    @property
    def folder(self) -> Path:
        return Path(self.config["output_dir"])

    def predict(self, output_dir: Path | None = None, **components: Any) -> Predictions:
        if not self.cohort.cases:
            return Predictions(pd.DataFrame(columns=["case_id", "prediction", *(f"p_{c}" for c in self.model.classes)]))
        config = self.config.changed(**components) if components else self.config
        record = {"operating_point": self.model.operating_point} if self.model.classes else {}
        return config["task"].predict(config["evaluator"], record, output_dir)

    def table(self, predictions: Predictions) -> pd.DataFrame:
        return results.with_case_columns(predictions.table, self.cases, self.cohort.dataset.facts, self.cohort.excluded)

    def scored_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        rows = table[~table["case_id"].isin(self.cohort.excluded)]
        rows = rows[rows["label"].notna()] if self.model.classes else rows
        if rows.empty:
            self.require_no_bad_cases()
        return rows

    def context(self) -> dict[str, Any]:
        """What a reader of the scores must know."""
        seen, warnings = seen_cases(self.model, self.cohort), []
        if seen:
            warnings.append(
                f"The model was trained or validated on the patients of {len(seen)} of these {len(self.cohort.cases)} "
                f"cases, so the scores are too good, and must not be reported as test scores:{listing(seen, 5)}"
            )
        elif seen is None:
            warnings.append("This model is packed, so we cannot tell whether it was trained on these patients.")
        unlabelled = {case.case_id: "unlabelled" for case in self.cases if self.model.classes and not case.label}
        entries = {
            "bundle": self.model.record["bundle"],
            "cases_seen_in_training": None if seen is None else len(seen),
            "training_seconds": sum(record["training"]["seconds"] for record in self.model.records),
            "parameters": self.model.record["training"]["parameters"],
            "excluded": unlabelled | dict(self.cohort.excluded),
            "warnings": warnings,
        }
        if self.model.classes:
            entries["operating_points"] = {"model": self.model.operating_point}
            entries |= domain_entry(self.cohort, self.model.classes, warnings)
        return entries

    def require_no_bad_cases(self) -> None:
        if problems := self.cohort.excluded:
            raise UserError(f"{len(problems)} of {len(self.cases)} case(s) could not be predicted:{by_case(problems)}")


@run_id(INFERENCE)
def inference(config: Config) -> None:
    session = Session.start(config, scoring=False)
    table = session.table(session.predict(session.folder))
    results.keep_earlier_results(session.folder)
    write_csv(session.folder / results.PREDICTIONS, table)
    logger.info("Predicted %d case(s): %s", len(session.cohort.cases), session.folder / results.PREDICTIONS)
    session.require_no_bad_cases()


@run_id(INFERENCE)
def evaluation(config: Config) -> None:
    _score(Session.start(config, scoring=True), "evaluation")


@run_id(INFERENCE)
def robustness(config: Config) -> None:
    session = Session.start(config, scoring=True)
    voxel_mm = session.model.record["settings"]["voxel_mm"]
    perturbed = predict_perturbed(lambda one: session.predict(perturbation=one).table, config["seed"], voxel_mm)
    _score(session, "robustness", perturbed)


def _score(session: Session, run: str, perturbed: pd.DataFrame | None = None) -> None:
    config, predictions = session.config, session.predict()
    table = session.table(predictions)
    scored = session.scored_rows(table)
    results.keep_earlier_results(session.folder)
    metrics, by_level = results.write_scores(config, run, table, scored, session.context(), perturbed)
    results.write_report(
        config, metrics, scored, session.cohort.dataset, session.model, predictions.embeddings, robustness=by_level
    )
    session.require_no_bad_cases()
