"""Cases as crops, prepared in parallel and kept in the cache."""

import copy
import pickle
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from lesionkit.cohort.case import Case
from lesionkit.errors import UserError, listing
from lesionkit.imaging.cache import CropCache
from lesionkit.imaging.facts import Facts
from lesionkit.imaging.finishing import FinishingTransform
from lesionkit.parallel import in_threads, on_all_cores
from lesionkit.spec.declaration import Declaration
from monai.transforms import Compose
from torch import Tensor
from tqdm import tqdm


def _facts_or_problem(cache: CropCache, job: tuple[Case, Path]) -> Facts | str:
    try:
        return cache.build(*job)[0]
    except UserError as error:
        return str(error)


def _pickles(cache: CropCache) -> bool:
    """A `lambda` among the transforms cannot be sent to another process."""
    try:
        return bool(pickle.dumps(cache))
    except (pickle.PicklingError, AttributeError):
        return False


class CropDataset(torch.utils.data.Dataset):
    """`data` through `transform`, of which all steps before the first `FinishingTransform` are cached."""

    def __init__(
        self,
        data: Sequence[Case],
        transform: Compose,
        cache_dir: str | Path,
        workers: int = 0,
        declaration: Declaration | None = None,
    ) -> None:
        self.data, self.declaration = tuple(data), declaration
        self.workers = workers
        self._use(transform, cache_dir)

    def _use(self, transform: Compose, cache_dir: str | Path) -> None:
        self.transform = transform
        cached = list(takewhile(lambda step: not isinstance(step, FinishingTransform), transform.transforms))
        self.finishing: list[Any] = list(transform.transforms[len(cached) :])
        if not all(isinstance(step, FinishingTransform) for step in self.finishing):
            raise UserError(f"In preprocessing, put your own transforms before {type(self.finishing[0]).__name__}.")
        self.cache = CropCache(cached, cache_dir)
        self.entries: dict[str, Path] = {}
        self.facts: dict[str, Facts] = {}

    def prepare(self) -> dict[str, str]:
        """Fill the cache and `facts`. Returns what is wrong with each case that could not be cropped."""
        problems = {case.case_id: case.problem for case in self.data if case.problem}
        cases = [case for case in self.data if case.case_id not in self.facts and not case.problem]
        jobs = []
        for case in cases:
            entry = self.entries[case.case_id] = self.cache.entry(case)
            if facts := self.cache.facts(entry):
                self.facts[case.case_id] = facts
            else:
                jobs.append((case, entry))
        in_parallel = on_all_cores if _pickles(self.cache) else in_threads
        outcomes = in_parallel(partial(_facts_or_problem, self.cache), jobs, self.workers)
        progress = tqdm(outcomes, "Preparing", len(jobs), unit="case", delay=1, mininterval=1)
        for (case, _), outcome in zip(jobs, progress, strict=True):
            if isinstance(outcome, str):
                problems[case.case_id] = outcome
            else:
                self.facts[case.case_id] = outcome
        return problems

    def require_prepared(self) -> None:
        if problems := self.prepare():
            raise UserError(f"{len(problems)} case(s) cannot be used:{listing(map(': '.join, problems.items()))}")

    def subset(self, cases: Iterable[Case], declaration: Declaration | None = None) -> "CropDataset":
        """The same prepared crops, for some of the cases, and perhaps for the model that `declaration` describes."""
        result = copy.copy(self)
        result.data, result.declaration = tuple(cases), declaration or self.declaration
        return result

    def through(self, transform: Compose, cache_dir: str | Path | None = None) -> "CropDataset":
        """The same cases, to be prepared by other steps."""
        result = copy.copy(self)
        result._use(transform, cache_dir or self.cache.folder)
        return result

    def stored(self, case: Case, pinned: bool = False) -> Tensor:
        """The cached crop, in half precision, before augmentation and finishing."""
        return self.cache.image(case, self.entries.get(case.case_id) or self.cache.entry(case), pinned)

    def covariates(self) -> Tensor | None:
        """(cases, covariates), if the model takes any."""
        if not self.declaration or not self.declaration.covariates:
            return None
        rows = [self.declaration.values(case.cells) for case in self.data]
        return torch.tensor(rows, dtype=torch.float32).view(len(rows), len(self.declaration.covariates))

    def finish(self, images: Tensor) -> Tensor:
        for step in self.finishing:
            images = step.batch(images)
        return images

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> dict[str, Any]:
        case = self.data[index]
        item: dict[str, Any] = {"case_id": case.case_id, "image": self.finish(self.stored(case).float()[None])[0]}
        if self.declaration and case.label in self.declaration.classes:
            item["label"] = self.declaration.classes.index(case.label)
        covariates = self.subset([case]).covariates()
        return item if covariates is None else item | {"covariates": covariates[0]}
