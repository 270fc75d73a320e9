"""Several trainings on one GPU. They take turns to launch an update, each on its own stream, and so fill it."""

import gc
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from lesionkit.learners.gradient.trainer import FastTrainer
from torch import Tensor

_EPOCHS_TO_MEASURE = 2  # By then, every shape of batch has been captured and validated.
_HEADROOM = 1.25


@dataclass
class _Job:
    turns: Iterator[FastTrainer]
    generator_state: Tensor | None = None
    trainer: FastTrainer | None = None
    first_epoch: int = 0


class _GpuRoom:
    """How many trainings fit, going by what the first one takes."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.before = device, torch.cuda.memory_reserved(device)
        torch.cuda.reset_peak_memory_stats(device)

    def trainings(self, shared_bytes: int) -> int:
        """`shared_bytes` are the resident crops, which the others need not load again."""
        peak = torch.cuda.max_memory_reserved(self.device)
        free = torch.cuda.mem_get_info(self.device)[0] - (peak - torch.cuda.memory_reserved(self.device))
        return 1 + max(0, int(free / (_HEADROOM * max(peak - self.before - shared_bytes, 1))))


def train_in_turns(trainings: Iterable[Iterator[FastTrainer]], device: torch.device, at_once: int = 0) -> None:
    """Run `at_once` of them at a time. With 0, the first starts alone, and as many join it as there is room for.

    Each keeps its own state of the random generator, so its result does not depend on its company.
    """
    waiting, active = deque(map(_Job, trainings)), deque[_Job]()
    room = None if at_once else _GpuRoom(device)
    generator = torch.cuda.default_generators[device.index or 0] if device.type == "cuda" else torch.default_generator
    try:
        while waiting or active:
            while waiting and len(active) < max(at_once, 1):
                active.append(waiting.popleft())
            job = active[0]
            if not _take_turn(job, generator, len(active)):
                del job
                active.popleft()
                gc.collect()  # A trainer is full of cycles, and holds its graphs' memory.
                continue
            if room and job.trainer and job.trainer.state.epoch > job.first_epoch + _EPOCHS_TO_MEASURE:
                at_once, room = room.trainings(job.trainer.data_loader.store.held_bytes), None
            active.rotate(-1)
    finally:
        active.clear()


def _take_turn(job: _Job, generator: torch.Generator, sharing: int) -> bool:
    """Returns whether the job goes on."""
    if job.trainer and job.generator_state is not None:
        job.trainer.sharing = sharing
        generator.set_state(job.generator_state)
    trainer = next(job.turns, None)
    if trainer and not job.trainer:
        job.first_epoch = trainer.state.epoch
    job.trainer, job.generator_state = trainer, generator.get_state()
    return trainer is not None
