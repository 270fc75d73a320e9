"""Validation metrics. Each rank validates on all cases, so none of them communicates."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine
from ignite.metrics import Metric
from scipy.stats import rankdata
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
    """The mean of each class's AUC against the rest, over the classes that have one. NaN if none has."""

    def compute(self) -> float:
        logits, labels = (tensor.cpu() for tensor in self.collected())
        ranks = rankdata(logits.double().log_softmax(dim=1).numpy(), axis=0)
        areas = []
        for number in labels.unique().tolist():
            positive = labels.numpy() == number
            if not positive.all():
                areas.append((ranks[positive, number].mean() - (positive.sum() + 1) / 2) / (~positive).sum())
        return round(float(np.mean(areas)), 12) if areas else float("nan")  # Rounded, so that ties are ties.


class Loss(OverLogits):
    def __init__(self, loss_function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.loss_function = loss_function

    def compute(self) -> float:
        return self.loss_function(*self.collected()).item()
