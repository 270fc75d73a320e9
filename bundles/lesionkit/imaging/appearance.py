"""A few statistics of a crop, by which a model knows inputs unlike those that it was trained on."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from lesionkit.imaging.quality import finite_sample
from lesionkit.imaging.volume import LPS_TO_RAS, Volume
from lesionkit.spec.input_profile import Appearance
from nibabel.affines import apply_affine
from scipy import ndimage

_SLICES, _DETAIL_VOXELS = 10, 5
_FEWEST_VOXELS, _MOST_VOXELS = 50, 16_000
_CORE_SHARE = 0.06  # The samples nearest to the crop's middle, which are mostly lesion.
_SHELLS_MM = (0, 6, 15, 26)


class _Sample(NamedTuple):
    """One sequence's voxels in tissue, from the middle of the crop outwards."""

    level: np.ndarray
    """The logarithm of the intensity."""
    detail: np.ndarray
    """Its difference from the neighbours' in the plane. Thin bright vessels are what marks a scan with contrast."""


def measure_appearance(crop: np.ndarray, volumes: Sequence[Volume | None], point: np.ndarray | None) -> Appearance:
    """`crop` is (sequences, x, y, z), from 0 to 1. `point` is given for a lesion that has no mask."""
    present = {index: volume for index, volume in enumerate(volumes) if volume}
    samples = dict(zip(present, _samples(crop, list(present)), strict=True))
    textures = {index: _texture(sample) for index, sample in samples.items()}
    contrasts = {
        f"{one} {other}": np.r_[textures[one] - textures[other], _of_pair(samples[one], samples[other])]
        for one, other in combinations(present, 2)
    }
    if point is not None:
        mirrored = apply_affine(LPS_TO_RAS, point)
        if all(volume.grid.contains(mirrored) for volume in present.values()):
            contrasts["point"] = _of_place(volumes, point) - _of_place(volumes, mirrored)
    own = {
        index: _listed(np.r_[np.exp(_percentiles(sample.level, (5, 25, 50, 75, 95))), textures[index]])
        for index, sample in samples.items()
    }
    return {
        "sequences": [own.get(index) for index in range(len(volumes))],
        "contrasts": {name: _listed(numbers) for name, numbers in contrasts.items()},
    }


def _samples(crop: np.ndarray, channels: list[int]) -> list[_Sample]:
    planes = np.moveaxis(crop[..., :: max(1, crop.shape[3] // _SLICES)][channels], 3, 1).astype(np.float32, order="C")
    tissue = ndimage.minimum_filter((planes > 0).all(axis=0), (1, _DETAIL_VOXELS, _DETAIL_VOXELS))
    levels = np.log(planes + 0.05)
    details = levels - ndimage.uniform_filter(levels, (1, 1, _DETAIL_VOXELS, _DETAIL_VOXELS))
    chosen = np.flatnonzero(tissue) if tissue.sum() >= _FEWEST_VOXELS else np.arange(tissue.size)
    chosen = chosen[:: 1 + len(chosen) // _MOST_VOXELS]
    places = zip(np.unravel_index(chosen, tissue.shape), tissue.shape, strict=True)
    chosen = chosen[np.argsort(sum(((index + 0.5) / side - 0.5) ** 2 for index, side in places), kind="stable")]
    return [
        _Sample(level.ravel()[chosen], detail.ravel()[chosen]) for level, detail in zip(levels, details, strict=True)
    ]


def _percentiles(values: np.ndarray, percents: Sequence[float]) -> np.ndarray:
    """The nearest ranks. `np.percentile` would add 6% to a brain's time."""
    return np.sort(values)[np.rint(np.multiply(percents, (len(values) - 1) / 100)).astype(int)]


def _listed(numbers: np.ndarray) -> list:
    return numbers.astype(float).round(4).tolist()


def _standardized(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() + 1e-4)


def _skew(values: np.ndarray) -> float:
    standard = _standardized(values)
    return float(np.arcsinh(np.mean(standard * standard * standard)))


def _lopsidedness(values: np.ndarray) -> np.ndarray:
    """How much further the upper tail reaches than the lower one, at three depths."""
    ranks = _percentiles(values, (0.3, 1, 5, 50, 95, 99, 99.7))
    return (ranks[:3] + ranks[:3:-1] - 2 * ranks[3]) / (ranks[:3:-1] - ranks[:3] + 1e-3)


def _texture(sample: _Sample) -> np.ndarray:
    core = _percentiles(sample.level[: 1 + int(_CORE_SHARE * len(sample.level))], (10, 50, 95))
    lesion = np.tanh(2 * (core - _percentiles(sample.level, [50])))
    return np.r_[lesion, _skew(np.exp(sample.level)), np.log(sample.detail.std() + 0.01), _lopsidedness(sample.detail)]


def _of_pair(one: _Sample, other: _Sample) -> np.ndarray:
    ratio, detail, level = one.level - other.level, one.detail - other.detail, one.level + other.level
    low, high = _percentiles(level, (15, 90))
    soft_tissue = (level >= low) & (level <= high)  # Neither fluid and bone, nor fat.
    slope = np.mean(_standardized(ratio) * _standardized(level))
    return np.r_[_lopsidedness(ratio), _skew(ratio), slope, _lopsidedness(detail), _lopsidedness(detail[soft_tissue])]


def _of_place(volumes: Sequence[Volume | None], point: np.ndarray) -> np.ndarray:
    """Where the point lies in the scan, and how bright each sequence is in shells round it, as ranks in its scan."""
    offset = point - next(filter(None, volumes)).grid.center
    numbers = [np.log(np.linalg.norm(offset[:2]) + 5), np.tanh(offset[1] / 30)]
    steps = np.stack(np.meshgrid(*[np.arange(-24.0, 25, 3)] * 2, [-3.0, 0, 3]), axis=-1).reshape(-1, 3)
    shells = np.digitize(np.linalg.norm(steps, axis=1), _SHELLS_MM)
    for volume in volumes:
        if volume is None:
            numbers += [0.0] * (len(_SHELLS_MM) - 1)
            continue
        whole = np.sort(finite_sample(volume).data, axis=None)
        ranks = np.searchsorted(whole, np.nan_to_num(volume.at(point + steps @ volume.axes.T))) / len(whole)
        numbers += [ranks[shells == shell].mean() for shell in range(1, len(_SHELLS_MM))]
    return np.array(numbers)
