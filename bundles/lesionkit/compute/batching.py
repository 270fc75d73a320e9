"""Which cases share a batch."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor


def by_size(rows: Iterable[int], sizes: Sequence[Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for row in rows:
        groups[sizes[row]].append(row)
    return [groups[size] for size in sorted(groups)]  # type: ignore[type-var]


def plan_epoch(
    sizes: Sequence[Hashable], batch_size: int, mixed: bool, rng: np.random.Generator | None
) -> list[list[int]]:
    """Batches that cover each row once: of `mixed` sizes (GA), or of one size each (CBS). `rng` shuffles."""
    rows = list(range(len(sizes))) if rng is None else rng.permutation(len(sizes)).tolist()
    pools = [rows] if mixed else by_size(rows, sizes)
    batches = [pool[start : start + batch_size] for pool in pools for start in range(0, len(pool), batch_size)]
    return batches if rng is None or mixed else [batches[index] for index in rng.permutation(len(batches))]


def pad_together(groups: Sequence[Tensor], shape: Sequence[int]) -> Tensor:
    """One batch of `shape`, with each crop in the near corner and zeros beyond it."""
    padded = groups[0].new_zeros((sum(map(len, groups)), groups[0].shape[1], *shape))
    for target, group in zip(torch.split(padded, [len(group) for group in groups]), groups, strict=True):
        target[:, :, : group.shape[2], : group.shape[3], : group.shape[4]] = group
    return padded
