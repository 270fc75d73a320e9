"""The task of the three classifiers."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from lesionkit.cohort.case import Case
from lesionkit.cohort.labels import Labels
from lesionkit.compute.evaluator import CropEvaluator, to_numpy
from lesionkit.compute.graphs import uncompiled
from lesionkit.errors import UserError
from lesionkit.evaluation.patients import by_mean, by_worst_lesion
from lesionkit.evaluation.scores import score_table
from lesionkit.evaluation.task import Predictions, Task
from lesionkit.evaluation.thresholds import fit_thresholds
from lesionkit.imaging.facts import Facts
from lesionkit.learners.calibration import decide
from lesionkit.learners.learner import Fitted
from lesionkit.networks.ensemble import Ensemble, members_of
from lesionkit.networks.fusion import image_network
from lesionkit.networks.head import find_head, recording_inputs
from lesionkit.spec.record import ModelRecord

_CASES_WORTH_EMBEDDING = 10


class Classification(Task):
    """`operating_point` is "prior", "argmax", or a number for each class to divide its probability by.

    Lesions under `min_extent_mm` are left out of training, in the classes of `min_extent_classes`, or else in all.
    """

    def __init__(
        self,
        labels: Labels,
        postprocessing: Callable[[dict], dict],
        ordered: bool = False,
        operating_point: str | Sequence[float] = "prior",
        min_extent_mm: float = 0.0,
        min_extent_classes: Sequence[str] = (),
    ) -> None:
        self.labels, self.classes, self.postprocessing = labels, labels.classes, postprocessing
        self.ordered = ordered and len(self.classes) > 2
        self.operating_point = operating_point
        self.min_extent_mm, self.min_extent_classes = min_extent_mm, min_extent_classes or self.classes
        if operating_point not in ("prior", "argmax") and not (
            len(operating_point) == len(self.classes)
            and all(isinstance(x, int | float) and x > 0 for x in operating_point)
        ):
            raise UserError(f"operating_point must be prior, argmax, or {len(self.classes)} positive numbers.")

    def read_label(self, row: Mapping[str, str]) -> str | None:
        return self.labels(row)

    def exclusion(self, case: Case, facts: Facts) -> str | None:
        extent = facts["extent_mm"]  # A point has none, and is kept.
        if extent is not None and extent < self.min_extent_mm and case.label in self.min_extent_classes:
            return f"the lesion ({extent:.0f} mm) is under min_extent_mm ({self.min_extent_mm:g})"
        return None

    def concluded(
        self, record: ModelRecord, fitted: Fitted, training: Sequence[Case], validator: CropEvaluator
    ) -> ModelRecord:
        point = self.operating_point_for(training, fitted.class_weights)
        answers, cases = fitted.held_out, training
        if answers is None and (cases := validator.data_loader.dataset.data) and not record.training.diverged:
            table = self.predict(validator, point).table
            answers = dict(zip(table["case_id"], table[[f"p_{name}" for name in self.classes]].to_numpy(), strict=True))
        labels = {case.case_id: self.classes.index(case.label or "") for case in cases}
        thresholds = (
            fit_thresholds(np.array([labels[one] for one in answers]), np.array([*answers.values()]))
            if answers
            else None
        )
        return replace(
            record, training_prior=self._prior(training).tolist(), operating_point=point, thresholds=thresholds
        )

    def _prior(self, training: Sequence[Case]) -> np.ndarray:
        counts = Counter(case.label for case in training)
        return np.array([counts[name] for name in self.classes]) / counts.total()

    def operating_point_for(
        self, training: Sequence[Case], class_weights: Sequence[float] | None = None
    ) -> list[float]:
        prior = self._prior(training)
        # Uncalibrated probabilities carry the prior that the class weights made, not that of the cases.
        points = {"prior": prior * (class_weights or np.ones(len(prior))), "argmax": np.ones(len(prior))}
        point = (
            points[self.operating_point] if isinstance(self.operating_point, str) else np.array(self.operating_point)
        )
        return (point / point.sum()).tolist()

    def predict(
        self, evaluator: CropEvaluator, operating_point: Sequence[float], output_dir: Path | None = None
    ) -> Predictions:
        network, dataset = evaluator.network, evaluator.data_loader.dataset
        with uncompiled():
            head = (
                find_head(image_network(members_of(network)[0]), dataset[0]["image"])
                if len(dataset) >= _CASES_WORTH_EMBEDDING
                else None
            )
        with ExitStack() as stack:
            features = stack.enter_context(recording_inputs(head)) if head else []
            votes = stack.enter_context(recording_inputs(network.votes)) if isinstance(network, Ensemble) else []
            cases, logits = zip(*evaluator.for_each_batch(lambda out: (out["cases"], out["pred"])), strict=True)
        ids = [case.case_id for batch in cases for case in batch]
        probabilities = to_numpy([self.postprocessing({"pred": row})["pred"][None] for row in torch.cat(logits).cpu()])
        probabilities /= probabilities.sum(axis=1, keepdims=True)  # scikit-learn wants sums of 1 in double precision.
        if not np.isfinite(probabilities).all():
            raise UserError(
                "The network's answer is not a number, as its training failed. Train with a lower learning_rate."
            )
        chosen = decide(probabilities, operating_point)
        table = pd.DataFrame({"case_id": ids, "prediction": np.array(self.classes)[chosen]})
        table[[f"p_{name}" for name in self.classes]] = probabilities
        if votes and votes[0].shape[1] > 1:
            table["disagreement"] = to_numpy(votes)[np.arange(len(ids)), :, chosen].std(axis=1, ddof=1)
        features = features[:: len(features) // len(cases) or 1]  # With flips, the first of a batch's views.
        return Predictions(table, pd.DataFrame(to_numpy(features), index=ids) if features else None)

    def score(self, table: pd.DataFrame) -> dict[str, Any]:
        return score_table(table, self.classes, self.ordered)

    def score_patients(self, table: pd.DataFrame) -> dict[str, Any] | None:
        if table["patient_id"].nunique() == table["case_id"].nunique():
            return None
        has_order = self.ordered or len(self.classes) == 2
        rows = (by_worst_lesion if has_order else by_mean)(table, self.classes)
        return self.score(rows) | {"rule": "worst lesion" if has_order else "mean"} if len(rows) else None
