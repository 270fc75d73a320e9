"""Scans whose empty background is not their darkest value, as after z-scoring inside the brain."""

from dataclasses import replace
from itertools import product

import numpy as np
from lesionkit.imaging.volume import Volume
from scipy import ndimage

_MIN_SHARE = 0.04  # Of the image, for the background and for the tissue.
_MIN_LEVELS = 32
_UNDERSHOOT = 0.1  # Of the tissue's range. Resampling leaves a rim that is less far below a true background.
_NEAREST_ZERO, _USUAL_ZERO = 2.25, 4.5  # In SDs under the tissue's mean. Real brains gave 2.3 to 7.6.


def _equal(data: np.ndarray, value: float) -> np.ndarray:
    return np.isnan(data) if np.isnan(value) else data == value


def raised_background(scan: Volume) -> float | None:
    """The value that fills the space round the tissue, if it is NaN or lies above some of the tissue."""
    blocks = [scan.data[corner] for corner in product((slice(3), slice(-3, None)), repeat=3)]
    flat = [float(block.flat[0]) for block in blocks if _equal(block, block.flat[0]).all()]
    values, counts = np.unique(flat, return_counts=True)
    if not flat:
        return None
    value = float(values[counts.argmax()])
    if counts.max() < (2 if np.nan_to_num(value) == 0 else 5):  # Another value in a few corners is saturated tissue.
        return None
    sample = scan.thinned().data
    tissue = sample[~_equal(sample, value) & np.isfinite(sample)]
    if not _MIN_SHARE < tissue.size / sample.size < 1 - _MIN_SHARE or tissue.min() > value:
        return None
    low, high = np.percentile(tissue, [1, 99])
    above_tissue = value - low > _UNDERSHOOT * (high - low) and len(np.unique(tissue)) > _MIN_LEVELS
    return value if np.isnan(value) or above_tissue else None


def with_dark_background(part: Volume, scan: Volume) -> Volume:
    """`part` of `scan`, with such a background put where it was before scaling, as nearly as can be told."""
    value = raised_background(scan)
    if value is None or not (equal := _equal(part.data, value)).any():
        return part
    # Lone voxels of that value inside the tissue are tissue.
    background = ndimage.binary_propagation(ndimage.binary_erosion(equal, border_value=1), mask=equal)
    return replace(part, data=np.where(background, _floor(scan, value), part.data.astype(np.float32)))


def _floor(scan: Volume, background: float) -> np.float32:
    """Scaling loses the scanner's zero. The darkest tissue, such as bone at the brain's edge, is near it.

    A scan with no dark tissue tells nothing of its zero, and gets that of a usual brain.
    """
    tissue = scan.data.T[(np.isfinite(scan.data) & (scan.data != background)).T].astype(np.float32)
    darkest = np.partition(tissue, min(3, len(tissue) - 1))[:4].max()  # Not a cold voxel.
    mean, spread = tissue.mean(dtype=float), tissue.std(dtype=float)
    if abs(background - mean) >= 0.1 * spread:  # Not centred, so it may still have its zero.
        return min(darkest, np.float32(0))
    fades_out = mean - darkest > _NEAREST_ZERO * spread or np.percentile(tissue, 1) - darkest > 0.3 * spread
    return darkest if fades_out else np.float32(mean - _USUAL_ZERO * spread)
