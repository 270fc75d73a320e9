"""Scaling one sequence of a crop to [0, 1]."""

from collections.abc import Sequence

import numpy as np
import torch
from lesionkit.errors import UserError

_SAMPLE_STEP = 61
_LEAST_OVERLAP = 0.03  # Units differ by factors of 100 or 1,000.


def scale_to_unit(
    values: np.ndarray,
    seen: Sequence[int],
    percentiles: Sequence[float],
    name: str,
    limits: Sequence[float] | None = None,
) -> torch.Tensor:
    """Scale in place, between `limits` or else the percentiles of the middle part of shape `seen`.

    NaN, outside the scan, becomes 0.
    """
    middle = tuple(
        slice((whole - part) // 2, (whole + part) // 2) for whole, part in zip(values.shape, seen, strict=True)
    )
    flat = values[middle].ravel(order="K")
    if (outside := np.isnan(flat)).any():
        flat = flat[~outside]
    if not len(flat) or _same(flat.min(), flat.max()):
        raise UserError(f"{name} is blank or constant round the lesion")
    low, high = low_percentile(flat, percentiles[0]), -low_percentile(-flat, 100 - percentiles[1])
    if _same(low, high):
        low, high = float(flat.min()), float(flat.max())
    if limits:
        covered = (min(high, limits[1]) - max(low, limits[0])) / max(high - low, limits[1] - limits[0])
        if covered < _LEAST_OVERLAP:
            raise UserError(
                f"{name} runs from {low:.3g} to {high:.3g} round the lesion, but its fixed range is "
                f"{limits[0]:g} to {limits[1]:g}. Is it in another unit?"
            )
        low, high = limits
    values -= low
    values /= high - low
    backwards = [axis for axis, stride in enumerate(values.strides) if stride < 0]  # torch has no negative strides.
    return torch.from_numpy(np.flip(values, tuple(backwards))).flip(backwards).clamp_(0, 1).nan_to_num_(0)


def _same(low: float, high: float) -> bool:
    return high - low <= 1e-5 * abs(high)


def low_percentile(flat: np.ndarray, percent: float) -> float:
    """It sorts only the tail under a bound taken from a sample. `np.percentile` would add 8% to a brain's time."""
    position, fraction = divmod((len(flat) - 1) * percent / 100, 1)
    index = int(position)
    sample = np.sort(flat[::_SAMPLE_STEP])
    bound = sample[min(2 * index // _SAMPLE_STEP + 8, len(sample) - 1)]
    ties = np.full(min(int(np.count_nonzero(flat == bound)), index + 2), bound)
    ranked = np.concatenate([np.sort(flat[flat < bound]), ties])
    if len(ranked) < index + 2:
        ranked = np.sort(flat)
    pair = ranked[index : index + 2].astype(float)
    return float(pair[0] + fraction * (pair[-1] - pair[0]))
