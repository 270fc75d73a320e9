"""`map`, in parallel."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

import torch
from lesionkit.errors import UserError
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_PROCESSES = 24


def worker_count(workers: int = 0) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return workers or min(cores, 16)


def _ahead(pool: Executor, work: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """In order, and only a bounded way ahead of the reader, so that memory does not grow with the job."""
    pending: deque[Future[Result]] = deque()
    with pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], workers: int = 0) -> Iterator[Result]:
    """For work that mostly waits for the disk."""
    workers = worker_count(workers)
    return _ahead(ThreadPoolExecutor(workers), work, items, workers)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to answer.
    torch.set_num_threads(1)
    threadpool_limits(1)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A worker that outlived a killed run would keep that run's lock."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def on_all_cores(work: Callable[[Item], Result], items: Sequence[Item], workers: int = 0) -> Iterator[Result]:
    """For computation: in processes, or for a few items in threads, which start at once. `work` must pickle."""
    workers = min(worker_count(workers), len(items))
    if workers <= 1:
        yield from map(work, items)
    elif len(items) < _WORTH_PROCESSES or multiprocessing.current_process().daemon:
        with threadpool_limits(1, "blas"):
            yield from in_threads(work, items, workers)
    else:
        try:
            yield from _ahead(ProcessPoolExecutor(workers, initializer=_start_worker), work, items, workers)
        except BrokenProcessPool:
            raise UserError("A worker process died, perhaps for lack of memory. Try fewer --workers.") from None
