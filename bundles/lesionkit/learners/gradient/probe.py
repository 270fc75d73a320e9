"""Timing a few updates of a trainer that is then thrown away."""

import time

import torch
from lesionkit.learners.gradient.trainer import FastTrainer
from lesionkit.learners.learner import Cost
from torch import Tensor

_SLOW_SECONDS = 1.5
_WITH_VALIDATION = 1.06
_BYTES_A_WEIGHT = 20  # Itself, its gradient, Adam's two moments, and the best epoch's copy.
_WITH_WORKING_SPACE = 1.5


def cost_of_training(trainer: FastTrainer, cases: int) -> Cost:
    """A slow network is timed on one crop, as a whole batch may take minutes, and more memory than there is."""
    loader, weights = trainer.data_loader, list(trainer.network.parameters())
    batch_size, kept = loader.batch_size, dict[int, int]()

    def note(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    def seconds_a_crop(crops: int) -> float:
        loader.batch_size, started = crops, time.perf_counter()
        batch = next(iter(loader))
        trainer.update(batch).item()
        return (time.perf_counter() - started) / len(batch.cases)

    trainer.network.train()
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        seconds = seconds_a_crop(1)
    if seconds < 4 * _SLOW_SECONDS:  # The first update also sets things up.
        seconds = seconds_a_crop(1)
    if seconds < _SLOW_SECONDS:
        seconds = seconds_a_crop(batch_size)
    activations = sum(kept.values()) - sum(kept.get(one.untyped_storage().data_ptr(), 0) for one in weights)
    memory = _BYTES_A_WEIGHT * sum(one.numel() for one in weights) + _WITH_WORKING_SPACE * activations * batch_size
    return Cost(seconds * cases * trainer.state.max_epochs * _WITH_VALIDATION, memory / 2**30)
