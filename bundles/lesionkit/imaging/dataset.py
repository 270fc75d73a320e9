"""Cases as crops, prepared in parallel and kept in the cache."""

import copy
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

import torch
from monai.transforms import Compose
from torch import Tensor
from tqdm import tqdm

from lesionkit.cohort.case import Case
from lesionkit.errors import UserError
from lesionkit.imaging.cache import CropCache, Facts
from lesionkit.imaging.finishing import FinishingTransform

Item = TypeVar("Item")
Result = TypeVar("Result")


def worker_count(workers: int = 0) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return workers or min(cores, 16)


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], workers: int = 0) -> Iterator[Result]:
    """`map`, a bounded way ahead of its reader. Threads start at once, and inflating and numpy free the GIL."""
    workers = worker_count(workers)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class CropDataset(torch.utils.data.Dataset):
    """`data` through `transform`, of which all steps before the first `FinishingTransform` are cached."""

    def __init__(self, data: Sequence[Case], transform: Compose, cache_dir: str | Path, workers: int = 0) -> None:
        self.data = tuple(data)
        self.workers = workers
        cached = list(takewhile(lambda step: not isinstance(step, FinishingTransform), transform.transforms))
        self.finishing: list[Any] = list(transform.transforms[len(cached) :])
        if not all(isinstance(step, FinishingTransform) for step in self.finishing):
            raise UserError(f"In preprocessing, put your own transforms before {type(self.finishing[0]).__name__}.")
        self.cache = CropCache(cached, cache_dir)  # type: ignore[arg-type]
        self.entries: dict[str, Path] = {}
        self.facts: dict[str, Facts] = {}

    def prepare(self) -> dict[str, str]:
        """Fill the cache and `facts`. Returns what is wrong with each case that could not be cropped."""
        cases = [case for case in self.data if case.case_id not in self.facts]
        problems = {}
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # The cases are what runs in parallel.
        try:
            outcomes = in_threads(self._prepare, cases, self.workers)
            for case, problem in zip(
                cases, tqdm(outcomes, "Preparing", len(cases), unit="case", delay=1, mininterval=1), strict=True
            ):
                if problem:
                    problems[case.case_id] = problem
        finally:
            torch.set_num_threads(threads)
        return problems

    def _prepare(self, case: Case) -> str | None:
        entry = self.entries[case.case_id] = self.cache.entry(case)
        try:
            self.facts[case.case_id] = self.cache.facts(case, entry)
        except UserError as error:
            return str(error)
        return None

    def subset(self, cases: Iterable[Case]) -> "CropDataset":
        """The same prepared crops, for some of the cases."""
        result = copy.copy(self)
        result.data = tuple(cases)
        return result

    def stored(self, case: Case, pinned: bool = False) -> Tensor:
        """The cached crop, in half precision, before augmentation and finishing."""
        return self.cache.image(case, self.entries.get(case.case_id) or self.cache.entry(case), pinned)

    def finish(self, images: Tensor) -> Tensor:
        for step in self.finishing:
            images = step.batch(images)
        return images

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> dict[str, Any]:
        case = self.data[index]
        return {"case_id": case.case_id, "image": self.finish(self.stored(case).float()[None])[0]}
