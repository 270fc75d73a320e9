"""The evaluator: MONAI's, on batches that are already on the device."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import torch
from ignite.engine import Engine, Events
from ignite.metrics import Metric
from lesionkit.compute.cpu_kernels import fast_kernels
from lesionkit.compute.devices import autocast, exact_convolutions, on_device, training_precision
from lesionkit.compute.graphs import uncompiled
from lesionkit.compute.loader import Batch, CropLoader
from lesionkit.errors import UserError
from lesionkit.networks.ensemble import takes_covariates
from monai.engines import SupervisedEvaluator
from monai.engines.utils import IterationEvents
from monai.inferers import Inferer, SimpleInferer
from torch import Tensor, nn

NO_CASES = "There are no cases. Name a manifest with the setting manifest, or give the dataset its data."


class CropInferer(SimpleInferer):
    """Runs the network on the image, and on any `covariates`. MONAI Deploy passes other tensors as keywords too."""

    capturable = True

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        plain = inputs.as_tensor() if hasattr(inputs, "as_tensor") else inputs
        covariates = kwargs.get("covariates")
        # What TorchScript or MONAI Deploy's wrapper takes cannot be seen, so it is given whatever there is.
        visible = isinstance(network, nn.Module) and not isinstance(network, torch.jit.ScriptModule)
        if takes_covariates(cast(nn.Module, network)) if visible else covariates is not None:
            if covariates is None:
                raise UserError("This model takes covariates, and none were given.")
            args = (covariates.to(plain.device).view(len(plain), -1), *args)
        with exact_convolutions(), fast_kernels(plain.device):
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

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        if not self.data_loader.dataset.data:
            raise UserError(NO_CASES)
        with on_device(self.state.device):
            super().run(global_epoch)

    def for_each_batch(self, take: Callable[[Any], Any]) -> list[Any]:
        """Run, and keep only what `take` makes of each batch's output."""
        taken = []
        with self.add_event_handler(Events.ITERATION_COMPLETED, lambda: taken.append(take(self.state.output))):
            self.run()
        self.state.batch = self.state.output = None  # An engine is full of cycles, and outlives its use.
        return taken

    def _iteration(self, engine: Engine, batch: Batch) -> dict[str, Any]:  # type: ignore[override]
        (image,) = batch.images
        with self.mode(self.network), uncompiled(), autocast(image.device, self.precision):
            more = {} if batch.covariates is None else {"covariates": batch.covariates}
            pred = self.inferer(image, self.network, **more)
        self.state.output = {"cases": batch.cases, "image": image, "label": batch.labels, "pred": pred}
        self.fire_event(IterationEvents.FORWARD_COMPLETED)
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        return self.state.output


def to_numpy(tensors: Sequence[Tensor]) -> np.ndarray:
    return np.concatenate([tensor.detach().double().cpu().numpy() for tensor in tensors])
