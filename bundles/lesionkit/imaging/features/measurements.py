"""Measurements of a lesion against its surroundings, which do not depend on the scanner's units."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from lesionkit.imaging.features.regions import Regions, find_regions
from lesionkit.imaging.features.sampling import DARK, Box, brightness_on
from lesionkit.imaging.lesion import Lesion
from lesionkit.imaging.volume import Volume

_PERCENTILES = (5, 25, 50, 75, 95, 99)
_PAIR_PERCENTILES = (5, 50, 95, 99)
_BRIGHTEST = 10.0  # Times the surroundings. It keeps a few hot voxels from deciding a mean.
_FLAT = 1e-3  # Of the surroundings' brightness. Less variation than this is rounding.

_SHAPE = ("volume", "thickness for its volume", "flatness", "elongation", "surface for its volume")
_INTENSITY = (
    *(f"{percentile}th percentile, against its surroundings" for percentile in _PERCENTILES),
    "spread of intensities",
    "skew towards bright",
    "weight of extreme intensities",
    "centre, against its surroundings",
    "core minus rim",
    "rim minus the tissue just outside",
    "tissue just outside, against the surroundings",
)
_EDGES = ("edge strength in the core", "edge strength in the rim", "edge strength just outside")
_PAIR = (
    "correlation within the lesion",
    *(f"{percentile}th percentile of their difference" for percentile in _PAIR_PERCENTILES),
    "spread of their difference",
)


def measurement_names(sequences: Sequence[str]) -> list[str]:
    return [
        *(f"shape: {name}" for name in _SHAPE),
        *(f"{sequence}: {name}" for sequence in sequences for name in (*_INTENSITY, *_EDGES)),
        *(f"{second} and {first}: {name}" for first, second in combinations(sequences, 2) for name in _PAIR),
    ]


def measure_lesion(volumes: Mapping[str, Volume | None], lesion: Lesion) -> np.ndarray:
    """The values of `measurement_names(volumes)`. NaN is for a point's shape, and for what no scan shows."""
    regions = find_regions(Box.of(volumes, lesion), lesion)
    images = [_relative(volume, regions) for volume in volumes.values()]
    values = _shape(lesion, regions)
    for image in images:
        values += [*_intensity(image, regions), *_edges(image, regions)]
    for first, second in combinations(images, 2):
        values += _pair(first[regions.lesion], second[regions.lesion])
    return np.array(values, np.float32)


def _relative(volume: Volume | None, regions: Regions) -> np.ndarray:
    """Brightness as a multiple of the surrounding tissue's median, and NaN where it is unknown."""
    if volume is not None:
        image = brightness_on(regions.grid, volume)
        nearby = _known(image[regions.lesion | regions.surroundings])
        if nearby.any():
            dark = DARK * np.percentile(nearby, 90)
            tissue = image[regions.surroundings & (image > dark)]
            # A scan that is cut to the lesion has no surroundings, and its own brightness is all there is.
            reference = np.median(tissue if tissue.size else nearby[nearby > dark])
            return np.minimum(image / reference, _BRIGHTEST)
    return np.full(regions.grid.shape, np.nan, np.float32)


def _known(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)].astype(float)


def _mean(values: np.ndarray) -> float:
    known = _known(values)
    return float(known.mean()) if known.size else np.nan


def _log(amount: float) -> float:
    """For amounts that vary by factors, so that one extreme case does not lead a linear model."""
    return float(np.log(amount + _FLAT))


def _shape(lesion: Lesion, regions: Regions) -> list[float]:
    if lesion.volume_ml is None:
        return [np.nan] * len(_SHAPE)
    positions = np.argwhere(regions.lesion) * regions.spacing
    short, middle, long = np.sqrt(np.linalg.eigvalsh(np.cov(positions.T, bias=True) + np.diag(regions.spacing**2 / 12)))
    volume = len(positions) * regions.spacing.prod()
    faces = [np.count_nonzero(np.diff(regions.lesion, axis=axis)) for axis in range(3)]
    surface = faces @ (regions.spacing.prod() / regions.spacing)
    thickness = regions.depth.max() / volume ** (1 / 3)
    return [_log(lesion.volume_ml), thickness, 1 - short / long, 1 - middle / long, _log(surface / volume ** (2 / 3))]


def _intensity(image: np.ndarray, regions: Regions) -> list[float]:
    values = _known(image[regions.lesion])
    if not values.size:
        return [np.nan] * len(_INTENSITY)
    scores = (values - values.mean()) / (values.std() + _FLAT)
    squares = scores * scores
    center, core, rim, margin = (_mean(image[at]) for at in (regions.center, regions.core, regions.rim, regions.margin))
    return [
        *np.percentile(values, _PERCENTILES),
        *(_log(values.std()), np.arcsinh(np.mean(squares * scores)), _log(np.mean(squares * squares))),
        *(center, core - rim, rim - margin, margin),
    ]


def _edges(image: np.ndarray, regions: Regions) -> list[float]:
    """Texture, taken within slices: between them it would measure their thickness."""
    across, down = np.gradient(image, float(regions.spacing[0]), axis=(0, 1))
    strength = np.sqrt(across * across + down * down)
    return [_log(_mean(strength[at])) for at in (regions.core, regions.rim, regions.margin)]


def _pair(first: np.ndarray, second: np.ndarray) -> list[float]:
    both = ~np.isnan(first + second)
    if not both.any():
        return [np.nan] * len(_PAIR)
    first, second = first[both].astype(float), second[both].astype(float)
    covariance = np.mean((first - first.mean()) * (second - second.mean()))
    correlation = covariance / (max(first.std(), _FLAT) * max(second.std(), _FLAT))
    return [correlation, *np.percentile(second - first, _PAIR_PERCENTILES), _log(np.std(second - first))]
