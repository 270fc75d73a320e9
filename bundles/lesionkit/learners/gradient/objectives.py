"""What a training step minimises, given a way to run the network."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

Predict = Callable[[list[Tensor]], Any]
Objective = Callable[[Predict, Callable[..., Tensor], list[Tensor], Tensor], Tensor]


def match_labels(
    predict: Predict, loss_function: Callable[..., Tensor], images: list[Tensor], labels: Tensor
) -> Tensor:
    """One loss over the whole update, so that class weights give Σwℓ/Σw."""
    return loss_function(predict(images).float(), labels)


match_labels.capturable = True  # type: ignore[attr-defined]
