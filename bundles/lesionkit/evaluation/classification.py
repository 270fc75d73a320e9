"""The task of the three classifiers."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from lesionkit.cohort.case import Case
from lesionkit.cohort.folds import patient_counts
from lesionkit.cohort.labels import Labels
from lesionkit.errors import UserError
from lesionkit.evaluation.calibration import calibrate, decide
from lesionkit.evaluation.scores import score_table
from lesionkit.evaluation.task import Predictions, Task, for_each_batch, to_numpy
from lesionkit.imaging.cache import Facts
from lesionkit.networks.ensemble import Ensemble
from lesionkit.networks.head import find_head, recording_inputs
from lesionkit.training.evaluator import CropEvaluator
from lesionkit.training.graphs import uncompiled
from lesionkit.training.trainer import FastTrainer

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
        calibration: bool = True,
        operating_point: str | Sequence[float] = "prior",
        min_extent_mm: float = 0.0,
        min_extent_classes: Sequence[str] = (),
    ) -> None:
        self.labels, self.classes, self.postprocessing = labels, labels.classes, postprocessing
        self.ordered = ordered and len(self.classes) > 2
        self.calibration, self.operating_point = calibration, operating_point
        self.min_extent_mm, self.min_extent_classes = min_extent_mm, min_extent_classes or self.classes
        if operating_point not in ("prior", "argmax") and not (
            len(operating_point) == len(self.classes)
            and all(isinstance(x, int | float) and x > 0 for x in operating_point)
        ):
            raise UserError(f"operating_point must be prior, argmax, or {len(self.classes)} positive numbers.")

    def read_label(self, row: Mapping[str, str]) -> str | None:
        return self.labels(row)

    def exclusion(self, case: Case, facts: Facts) -> str | None:
        if self.min_extent_mm and case.label in self.min_extent_classes and facts["extent_mm"] < self.min_extent_mm:
            return f"the lesion ({facts['extent_mm']:.0f} mm) is under min_extent_mm ({self.min_extent_mm:g})"
        return None

    def finish(self, trainer: FastTrainer, validator: CropEvaluator) -> dict[str, Any]:
        counts = Counter(case.label for case in trainer.data_loader.dataset.data)
        prior = np.array([counts[name] for name in self.classes]) / counts.total()
        loss_weights = getattr(trainer.loss_function, "weight", None)
        weights = np.ones(len(prior)) if loss_weights is None else to_numpy([loss_weights])
        calibration = self._calibrate(validator, weights) if self.calibration else None
        # Uncalibrated probabilities carry the prior that the class weights made, not that of the cases.
        carried = prior if calibration else prior * weights / (prior @ weights)
        points = {"prior": carried, "argmax": np.ones(len(prior))}
        point = (
            points[self.operating_point] if isinstance(self.operating_point, str) else np.array(self.operating_point)
        )
        return {
            "calibration": calibration,
            "training_prior": prior.tolist(),
            "operating_point": (point / point.sum()).tolist(),
        }

    def _calibrate(self, validator: CropEvaluator, weights: np.ndarray) -> dict | None:
        head = _head(validator.network, validator)
        if head is None or head.bias is None:
            raise UserError("Calibration needs a network that ends in a Linear with a bias. Use --calibration false.")
        logits, labels = zip(*for_each_batch(validator, lambda out: (out["pred"], out["label"])), strict=True)
        patients = patient_counts(validator.data_loader.dataset.data)
        by_class = {name: patients[name] for name in self.classes}
        return calibrate(head, to_numpy(logits), to_numpy(labels).astype(int), weights.tolist(), by_class)

    def predict(
        self, evaluator: CropEvaluator, record: Mapping[str, Any], output_dir: Path | None = None
    ) -> Predictions:
        network = evaluator.network
        first = network.members[0] if isinstance(network, Ensemble) else network
        head = _head(first, evaluator) if len(evaluator.data_loader.dataset) >= _CASES_WORTH_EMBEDDING else None
        with ExitStack() as stack:
            features = stack.enter_context(recording_inputs(head)) if head else []
            votes = stack.enter_context(recording_inputs(network.votes)) if isinstance(network, Ensemble) else []
            cases, logits = zip(*for_each_batch(evaluator, lambda out: (out["cases"], out["pred"])), strict=True)
        ids = [case.case_id for batch in cases for case in batch]
        probabilities = to_numpy([self.postprocessing({"pred": row})["pred"][None] for row in torch.cat(logits).cpu()])
        probabilities /= probabilities.sum(axis=1, keepdims=True)  # scikit-learn wants sums of 1 in double precision.
        if not np.isfinite(probabilities).all():
            raise UserError("The network's output is not a number: its training diverged.")
        chosen = decide(probabilities, record["operating_point"])
        table = pd.DataFrame({"case_id": ids, "prediction": np.array(self.classes)[chosen]})
        table[[f"p_{name}" for name in self.classes]] = probabilities
        if votes and votes[0].shape[1] > 1:
            table["disagreement"] = to_numpy(votes)[np.arange(len(ids)), :, chosen].std(axis=1, ddof=1)
        features = features[:: len(features) // len(cases) or 1]  # With flips, the first of a batch's views.
        return Predictions(table, pd.DataFrame(to_numpy(features), index=ids) if features else None)

    def score(self, table: pd.DataFrame) -> dict[str, Any]:
        return score_table(table, self.classes, self.ordered)


def _head(network: nn.Module, evaluator: CropEvaluator) -> nn.Linear | None:
    image = evaluator.data_loader.dataset[0]["image"][None].to(evaluator.state.device)
    with uncompiled():
        return find_head(network.eval(), image)
