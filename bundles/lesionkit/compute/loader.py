"""Batches, assembled and augmented on the device."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from lesionkit.cohort.case import Case
from lesionkit.compute.batching import by_size, pad_together, plan_epoch
from lesionkit.compute.graphs import Graphed, can_capture
from lesionkit.compute.store import CropStore
from lesionkit.errors import choice
from lesionkit.imaging.dataset import CropDataset
from torch import Tensor

_BATCHES_AHEAD = 3
HIDDEN_SHARE = 0.25


class Batch(NamedTuple):
    cases: list[Case]
    labels: Tensor
    """Class numbers, and -1 for an unlabelled case."""
    images: list[Tensor]
    """One tensor for each crop size, or a single padded one."""
    sides: Tensor | None = None
    """Each crop's own size, if the batch is padded."""
    covariates: Tensor | None = None
    share: float = 1.0
    """Under DDP, the factor that turns the mean of the ranks' losses into the loss of the whole batch."""


class CropLoader:
    """Batches of one size each in a fixed order, for validation and prediction."""

    def __init__(
        self,
        dataset: CropDataset,
        store: CropStore,
        batch_size: int,
        classes: Sequence[str] = (),
        augmentation: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self.dataset, self.store, self.batch_size, self.augmentation = dataset, store, batch_size, augmentation
        dataset.require_prepared()
        self.sizes = [tuple(dataset.facts[case.case_id]["shape"]) for case in dataset.data]
        self.classes = classes
        numbers = {name: number for number, name in enumerate(classes)}
        self.labels = [numbers.get(case.label or "", -1) for case in dataset.data]
        self.covariates = dataset.covariates()
        takes = dataset.declaration
        optional = takes and takes.optional_sequences and [name in takes.optional_sequences for name in takes.sequences]
        self.optional = torch.tensor(optional, device=store.device) if optional else None
        self.dtype = torch.float32
        self.pad_to: tuple[int, ...] | None = None
        self.transform: Callable[[Tensor], Tensor] = self._transform

    def plan(self) -> list[list[int]]:
        return plan_epoch(self.sizes, self.batch_size, mixed=False, rng=None)

    def __len__(self) -> int:
        return len(self.plan())

    def __iter__(self) -> Iterator[Batch]:
        return self._batches(self.plan())

    def _transform(self, crops: Tensor) -> Tensor:
        images = crops.to(self.dtype)
        kept = None if self.optional is None else self._kept(images.flatten(2).amax(dim=2) > 0, self.optional)
        images = self.augmentation(images) if self.augmentation else images
        return self.dataset.finish(images if kept is None else images * kept[..., None, None, None])

    def _kept(self, present: Tensor, optional: Tensor) -> Tensor:
        """Which channels of each crop the network sees. An absent sequence stays zero, whatever is done to it."""
        return present

    def _batches(self, plan: list[list[int]]) -> Iterator[Batch]:
        grouped = [by_size(rows, self.sizes) for rows in plan]
        order = [row for groups in grouped for group in groups for row in group]
        cases = [self.dataset.data[row] for row in order]
        # One copy for the epoch: a copy for each batch would make the host wait for the device.
        labels = torch.tensor([self.labels[row] for row in order], device=self.store.device)
        sides = torch.tensor([self.sizes[row] for row in order], device=self.store.device)
        covariates = None if self.covariates is None else self.covariates[order].to(self.store.device)
        crops = self.store.crops(self.dataset, cases)
        stop = 0
        for groups in grouped:
            rows = slice(stop, stop := stop + sum(map(len, groups)))
            images = [self.transform(torch.stack(list(islice(crops, len(group))))) for group in groups]
            own = None if covariates is None else covariates[rows]
            if self.pad_to:
                yield Batch(cases[rows], labels[rows], [pad_together(images, self.pad_to)], sides[rows], own)
            else:
                yield Batch(cases[rows], labels[rows], images, None, own)


class TrainingLoader(CropLoader):
    """Shuffled batches, of mixed sizes ("ga") or of one size each ("cbs"). Seed and epoch fix the order."""

    def __init__(
        self,
        dataset: CropDataset,
        store: CropStore,
        batch_size: int,
        classes: Sequence[str] = (),
        augmentation: Callable[[Tensor], Tensor] | None = None,
        batching: str = "ga",
        seed: int = 0,
    ) -> None:
        super().__init__(dataset, store, batch_size, classes, augmentation)
        self.mixed = choice("batching", batching, ["ga", "cbs"]) == "ga" and len(set(self.sizes)) > 1
        self.seed, self.epoch = seed, 0
        self.rank, self.ranks = 0, 1
        self.case_weights = [1.0] * len(self.sizes)
        self._stream: torch.cuda.Stream | None = None

    def _kept(self, present: Tensor, optional: Tensor) -> Tensor:
        """Optional sequences are hidden at random, so that the network learns to do without them."""
        kept = present & ~(optional & (torch.rand(present.shape, device=present.device) < HIDDEN_SHARE))
        return torch.where(kept.any(dim=1, keepdim=True), kept, present)

    def use_graphs(self) -> None:
        """Augment the next batches on a stream of their own, while the network works on this one."""
        self._stream = torch.cuda.Stream(self.store.device)
        if can_capture(self.augmentation, *self.dataset.finishing):
            self.transform = Graphed(self._transform)

    def plan(self) -> list[list[int]]:
        return plan_epoch(self.sizes, self.batch_size, self.mixed, np.random.default_rng([self.seed, self.epoch]))

    def __iter__(self) -> Iterator[Batch]:
        plan = self.plan()
        # A rank that a short batch leaves without a crop must still join the step. It repeats one, at no weight.
        batches = self._batches([rows[self.rank :: self.ranks] or rows[:1] for rows in plan])
        for rows, batch in zip(plan, self._ahead(batches, self._stream) if self._stream else batches, strict=True):
            weights = [self.case_weights[row] for row in rows]
            yield batch._replace(share=self.ranks * sum(weights[self.rank :: self.ranks]) / sum(weights))

    @staticmethod
    def _ahead(batches: Iterator[Batch], stream: torch.cuda.Stream) -> Iterator[Batch]:
        consumer = torch.cuda.current_stream()
        used: deque[torch.cuda.Event] = deque()
        while True:
            with torch.cuda.stream(stream):
                batch = next(batches, None)
            if batch is None:
                return
            consumer.wait_stream(stream)
            for tensor in (batch.labels, *batch.images, batch.sides, batch.covariates):
                if tensor is not None:
                    tensor.record_stream(consumer)
            yield batch
            used.append(consumer.record_event())
            if len(used) > _BATCHES_AHEAD:
                used.popleft().synchronize()
