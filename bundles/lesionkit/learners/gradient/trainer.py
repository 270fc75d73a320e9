"""The trainer: MONAI's, with a step that never waits for the device."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from statistics import fmean
from typing import Any

import torch
from ignite.engine import Engine, Events
from lesionkit.compute import distributed
from lesionkit.compute.cpu_kernels import fast_kernels
from lesionkit.compute.devices import autocast, borrowing, training_precision
from lesionkit.compute.evaluator import NO_CASES
from lesionkit.compute.graphs import Graphed, can_capture, can_compile, compile_blocks, compiling, uncompiled
from lesionkit.compute.loader import Batch, TrainingLoader
from lesionkit.errors import UserError
from lesionkit.files import seed_from
from lesionkit.learners.gradient.objectives import Objective, match_labels
from lesionkit.networks.fusion import image_network
from lesionkit.networks.offers import TakesPaddedBatches
from lesionkit.spec.migration import weights_from_format_1
from monai.engines import SupervisedTrainer
from monai.inferers import Inferer
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

logger = logging.getLogger(__name__)


class LossOfBatch(nn.Module):
    """Network and loss as one module, so that DDP sees one forward pass however many the objective makes."""

    def __init__(self, network: nn.Module, inferer: Inferer, loss_function: Callable, objective: Objective) -> None:
        super().__init__()
        self.network, self.inferer, self.loss_function, self.objective = network, inferer, loss_function, objective

    def forward(
        self, images: list[Tensor], labels: Tensor, sides: Tensor | None, covariates: Tensor | None = None
    ) -> Tensor:
        def predict(groups: list[Tensor]) -> Any:
            sizes, padded = [len(group) for group in groups], {} if sides is None else {"sides": sides}
            more: list[dict[str, Tensor]] = [padded] * len(groups)
            if covariates is not None:  # An objective may pass each crop several times.
                own = covariates.repeat(sum(sizes) // len(covariates), 1).split(sizes)
                more = [padded | {"covariates": one} for one in own]
            outputs = [self.inferer(group, self.network, **named) for group, named in zip(groups, more, strict=True)]
            return outputs[0] if len(outputs) == 1 else torch.cat(outputs)

        return self.objective(predict, self.loss_function, images, labels)


class FastTrainer(SupervisedTrainer):
    """On a GPU, the whole step is one CUDA graph, and blocks are compiled in runs of `compile_from_updates` or more.

    After each epoch, `history` gains a record that handlers add their figures to. `best` is the record of the best
    epoch and `best_weights` its weights, if a handler keeps them.
    """

    data_loader: TrainingLoader

    def __init__(
        self,
        device: torch.device,
        max_epochs: int,
        train_data_loader: TrainingLoader,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        loss_function: Callable,
        schedule: Callable[[int, int], float],
        inferer: Inferer | None = None,
        objective: Objective = match_labels,
        train_handlers: Sequence[Any] = (),
        precision: str = "auto",
        cuda_graph: bool = True,
        compile_from_updates: int = 10_000,
        data_parallel: bool = False,
        seed: object = 0,
    ) -> None:
        super().__init__(
            device, max_epochs, train_data_loader, network, optimizer, loss_function, inferer=inferer, decollate=False
        )
        device = self.state.device
        self.logger.setLevel(logging.CRITICAL)  # Ignite would log each error before we explain it.
        self.schedule, self.seed, self.handlers = schedule, seed, list(train_handlers)
        self.precision = training_precision(precision, device, network)
        self.grad_scaler = torch.amp.GradScaler(device.type, enabled=self.precision == torch.float16)
        self.full_rates = [float(group["lr"]) for group in optimizer.param_groups]
        self.first_update, self.updates = 0, max_epochs * len(train_data_loader)
        self._ready = self._done = False
        self._stream: torch.cuda.Stream | None = None
        self.history: list[dict[str, float]] = []
        self.best: dict[str, float] = {}
        self.best_weights: dict[str, Tensor] = {}
        self._losses: list[Tensor] = []
        self._loss: nn.Module = LossOfBatch(network, self.inferer, loss_function, objective)
        self._loss_share = self._rate_share = 1.0
        self.pretraining_seconds = 0.0
        self.sharing = 1  # How many trainings have the GPU, with this one.
        self._sharings: list[int] = []
        self.run_key: str | None = None
        self.too_few_to_choose, self.later_models = False, 0
        self.capturable = can_capture(image_network(network), self.inferer, loss_function, objective)
        self.step: Callable[..., Tensor] = self._step
        self.compiled = self.updates >= compile_from_updates and can_compile(device)
        self.data_parallel = data_parallel and distributed.size() > 1
        self.cuda_graph = cuda_graph and device.type == "cuda"
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._finish_epoch)
        self.add_event_handler(Events.COMPLETED, lambda: setattr(self, "_done", True))
        self._register_handlers(self.handlers)

    @property
    def seconds(self) -> float:
        """The time spent training, counting only its own part of a shared GPU's."""
        return self.pretraining_seconds + sum(one.get("seconds", 0) / one.get("sharing", 1) for one in self.history)

    @property
    def leads(self) -> bool:
        """Of the ranks that train one model, the first alone logs and saves."""
        return not self.data_parallel or distributed.rank() == 0

    def run(self) -> None:  # type: ignore[override]
        with borrowing(self.state.device):
            for _ in self.run_in_turns(alone=True):
                pass

    def run_in_turns(self, alone: bool = False) -> Iterator["FastTrainer"]:
        """Train. Unless it is to be `alone` on the GPU, yield at the start and after launching each update."""
        if not self.data_loader.dataset.data:
            raise UserError(NO_CASES)
        if self._ready:
            self._begin_round()
        else:
            self._get_ready()
        stream = self._stream
        if not alone:
            self.add_event_handler(Events.ITERATION_COMPLETED, self.interrupt)
            yield self
        self._done = self.state.epoch >= self.state.max_epochs
        while not self._done:
            with torch.cuda.stream(stream) if stream else nullcontext():
                super().run()
            yield self
        if stream:
            stream.synchronize()

    def _get_ready(self) -> None:
        self._ready, self.updates = True, self.state.max_epochs * len(self.data_loader)
        if self.data_parallel:
            self._spread_over_ranks()
        if self.compiled:
            logger.info("Compiling the network's blocks, which slows the first epoch.")
            compile_blocks(self.network)
        self._stream = self._use_gpu() if self.state.device.type == "cuda" else None

    def _begin_round(self) -> None:
        """Federated learning runs a trainer again with more epochs. Each round has the whole schedule, and its best."""
        self.first_update = self.state.iteration
        self.updates = (self.state.max_epochs - self.state.epoch) * len(self.data_loader)
        self.best, self.best_weights = {}, {}

    def _spread_over_ranks(self) -> None:
        loader = self.data_loader
        loader.rank, loader.ranks = distributed.rank(), distributed.size()
        if (weights := getattr(self.loss_function, "weight", None)) is not None:
            loader.case_weights = weights[loader.labels].tolist()
        self._loss = DistributedDataParallel(self._loss, broadcast_buffers=False)

    def _use_gpu(self) -> torch.cuda.Stream | None:
        """Returns the stream to train on, if not the default one."""
        loader = self.data_loader
        loader.store.fill(loader.dataset)
        torch.backends.cudnn.benchmark = True
        # On the CPU, padding costs more than a pass for each size. On a GPU, launches cost more than padding.
        if loader.mixed and isinstance(image_network(self.network), TakesPaddedBatches):
            loader.pad_to = tuple(map(max, zip(*loader.sizes, strict=True)))
        torch.cuda.synchronize()
        if self.precision != torch.float32:
            loader.dtype = torch.float16  # Not bf16: intensities need the finer steps, and never leave the range.
        if self.cuda_graph:
            loader.use_graphs()
        capturable = self.capturable and all(group.get("capturable") for group in self.optimizer.param_groups)
        few_shapes = loader.pad_to or not loader.mixed
        if self.cuda_graph and capturable and few_shapes and not self.data_parallel:
            self.step = Graphed(self._step, large=True)
            return torch.cuda.Stream(priority=-1)  # Ahead of the augmentation, which only has to keep up.
        return None

    def _start_epoch(self) -> None:
        # Everything random in an epoch follows from this seed, so a resumed run needs no generator's state.
        torch.manual_seed(seed_from(self.seed, self.state.epoch, self.data_loader.rank))
        self.data_loader.epoch = self.state.epoch
        self.network.train()

    def _iteration(self, engine: Engine, batch: Batch) -> list[dict[str, Tensor]]:  # type: ignore[override]
        self._rate_share = self.schedule(self.state.iteration - 1 - self.first_update, self.updates)
        for group, rate in zip(self.optimizer.param_groups, self.full_rates, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate * self._rate_share)
            else:
                group["lr"] = rate * self._rate_share
        self._loss_share = batch.share
        loss = self.update(batch)
        self._losses.append(loss)
        self._sharings.append(self.sharing)
        return [{"loss": loss}]  # In a list, as MONAI's handlers expect of a decollated batch.

    def update(self, batch: Batch) -> Tensor:
        more = (one for one in (batch.sides, batch.covariates) if one is not None)
        return self.step(batch.labels, *batch.images, *more)

    def _step(self, labels: Tensor, *inputs: Tensor) -> Tensor:
        images = list(inputs)
        covariates = None if self.data_loader.covariates is None else images.pop()
        sides = images.pop() if self.data_loader.pad_to else None
        # An epoch's last, short batch has a shape of its own, which is not worth compiling for.
        full = len(labels) >= self.data_loader.batch_size // self.data_loader.ranks
        with (
            compiling() if self.compiled else nullcontext(),
            nullcontext() if full else uncompiled(),
            autocast(labels.device, self.precision),
            fast_kernels(labels.device),
        ):
            loss = self._loss(images, labels, sides, covariates)
        self.grad_scaler.scale(loss * self._loss_share if self.data_parallel else loss).backward()
        self.grad_scaler.step(self.optimizer)
        self.grad_scaler.update()
        self.optimizer.zero_grad(set_to_none=True)
        return loss.detach()

    def _finish_epoch(self) -> None:
        loss = torch.stack(self._losses).mean()
        self._losses.clear()
        mean = distributed.total(loss) / distributed.size() if self.data_parallel else loss
        rate = self.full_rates[0] * self._rate_share
        self.history.append({"epoch": self.state.epoch, "train_loss": mean.item(), "learning_rate": rate})
        if (sharing := fmean(self._sharings)) > 1:
            self.history[-1]["sharing"] = sharing
        self._sharings.clear()

    def snapshot(self) -> dict[str, Any]:
        """All that is needed to go on from the end of this epoch."""
        return {
            "epoch": self.state.epoch,
            "network": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict()["state"],
            "scaler": self.grad_scaler.state_dict(),
            "history": self.history,
            "pretraining_seconds": self.pretraining_seconds,
            "best": self.best,
            "best_weights": self.best_weights,
            "handlers": {type(one).__name__: one.state_dict() for one in self.handlers if hasattr(one, "state_dict")},
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.state.epoch = snapshot["epoch"]
        self.state.iteration = snapshot["epoch"] * self.state.epoch_length
        self.network.load_state_dict(weights_from_format_1(snapshot["network"]))
        # Only the moments are restored: the groups' flags belong to this device, which may be another.
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": snapshot["optimizer"]})
        if snapshot["scaler"]:
            self.grad_scaler.load_state_dict(snapshot["scaler"])
        self.history, self.best = snapshot["history"], snapshot["best"]
        self.best_weights = dict(weights_from_format_1(snapshot["best_weights"]))
        self.pretraining_seconds = snapshot["pretraining_seconds"]
        for handler in self.handlers:
            if hasattr(handler, "state_dict"):
                handler.load_state_dict(snapshot["handlers"][type(handler).__name__])
