"""Running under torchrun. Outside it, there is one rank and these do nothing."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from lesionkit.errors import UserError, user_message
from torch import Tensor

Result = TypeVar("Result")


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def launched_first() -> bool:
    """Whether this is rank 0, known without a process group."""
    return os.environ.get("RANK", "0") == "0"


def size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    ours = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized()
    if ours:
        # A rank may wait for as long as another takes to train a fold. torchrun ends them all if one dies.
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(days=7))
    try:
        yield
    finally:
        if ours:
            dist.destroy_process_group()


def total(tensor: Tensor) -> Tensor:
    result = tensor.clone()
    dist.all_reduce(result)
    return result


def on_every_rank(work: Callable[[], Result]) -> list[Result]:
    """Each rank's result, once all are done. A user's error on one rank is raised on all."""
    if size() == 1:
        return [work()]
    outcome: tuple[Any, str | None]
    try:
        outcome = (work(), None)
    except Exception as error:
        if (message := user_message(error)) is None:
            raise
        outcome = (None, message)
    outcomes: list[Any] = [None] * size()
    dist.all_gather_object(outcomes, outcome)
    for _, message in outcomes:
        if message:
            raise UserError(message)
    return [result for result, _ in outcomes]


def on_first_rank(work: Callable[[], Result]) -> Result:
    """The first rank's result, on every rank."""
    return on_every_rank(lambda: work() if rank() == 0 else None)[0]  # type: ignore[return-value]
