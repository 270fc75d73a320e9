"""The evaluator: MONAI's, on batches that are already on the device."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from ignite.engine import Engine
from ignite.metrics import Metric
from monai.engines import SupervisedEvaluator
from monai.engines.utils import IterationEvents
from monai.inferers import Inferer, SimpleInferer
from torch import Tensor, nn

from lesionkit.training.devices import autocast, exact_convolutions, training_precision
from lesionkit.training.graphs import uncompiled
from lesionkit.training.loader import Batch, CropLoader


class CropInferer(SimpleInferer):
    """Runs the network on the image alone. MONAI Deploy passes every other tensor of a case as a keyword."""

    capturable = True

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        plain = inputs.as_tensor() if hasattr(inputs, "as_tensor") else inputs
        with exact_convolutions():
            return network(plain, *args)


class CropEvaluator(SupervisedEvaluator):
    """Its output is `cases`, `image`, `label` and `pred`, a batch at a time."""

    data_loader: CropLoader

    def __init__(
        self,
        device: torch.device,
        val_data_loader: CropLoader,
        network: nn.Module,
        inferer: Inferer | None = None,
        key_val_metric: dict[str, Metric] | None = None,
        additional_metrics: dict[str, Metric] | None = None,
        val_handlers: Sequence[Any] = (),
        precision: str = "fp32",
    ) -> None:
        super().__init__(
            device,
            val_data_loader,
            network,
            inferer=inferer,
            key_val_metric=key_val_metric,
            additional_metrics=additional_metrics,
            val_handlers=val_handlers,
            decollate=False,
        )
        self.logger.setLevel(logging.CRITICAL)
        self.precision = training_precision(precision, device, network)

    def _iteration(self, engine: Engine, batch: Batch) -> dict[str, Any]:  # type: ignore[override]
        (image,) = batch.images
        with self.mode(self.network), uncompiled(), autocast(image.device, self.precision):
            pred = self.inferer(image, self.network)
        self.state.output = {"cases": batch.cases, "image": image, "label": batch.labels, "pred": pred}
        self.fire_event(IterationEvents.FORWARD_COMPLETED)
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        return self.state.output
