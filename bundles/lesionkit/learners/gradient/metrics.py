"""Validation metrics. Each rank validates on all cases, so none of them communicates."""

from collections.abc import Callable
from typing import Any

import torch
from ignite.engine import Engine
from ignite.metrics import Metric
from torch import Tensor


class OverLogits(Metric):
    """A metric of all the epoch's logits and labels at once."""

    def reset(self) -> None:
        self._batches: list[tuple[Tensor, Tensor]] = []

    def iteration_completed(self, engine: Engine) -> None:
        self.update(engine.state.output)

    def update(self, output: Any) -> None:
        self._batches.append((output["pred"].float(), output["label"]))

    def collected(self) -> tuple[Tensor, Tensor]:
        logits, labels = zip(*self._batches, strict=True)
        return torch.cat(logits), torch.cat(labels)


class Auc(OverLogits):
    """The mean of each class's AUC against the rest, over the classes present. NaN for one class, or a NaN logit."""

    def compute(self) -> float:
        from sklearn.metrics import roc_auc_score

        logits, labels = (tensor.cpu() for tensor in self.collected())
        scores, present = logits.double().log_softmax(dim=1), labels.unique()
        if len(present) < 2 or not scores.isfinite().all():
            return float("nan")
        area = roc_auc_score((labels[:, None] == present).numpy(), scores[:, present].numpy())
        return round(float(area), 12)  # So that two epochs with one ranking tie.


class Loss(OverLogits):
    def __init__(self, loss_function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.loss_function = loss_function

    def compute(self) -> float:
        return self.loss_function(*self.collected()).item()
