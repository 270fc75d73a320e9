"""Telling label maps, soft masks and scans apart by their values."""

import numpy as np
from scipy import ndimage

MAX_SMALL_LABEL = 32
"""Whole numbers up to this are labels, however they are arranged."""

_MAX_LEVELS = 4096
_FULL_SCALES = (1, 100, 255)
_OVERSHOOT = 1.7  # How far a spline can rise over the value that it interpolates.
_SMALLEST_SCAN = 0.03  # The least share of its image that a scan's tissue fills.
_FAINT = 0.04  # Of the highest value.
_LEVEL = 0.4  # Where neighbours differ by less than this share of a voxel's value, it is on no slope.
_PLATEAU = 0.15  # Of the voxels over _FAINT. Measured: 0.26 and up in scans, 0.08 at most in soft masks.


def full_scale(top: float) -> float | None:
    """The value that stood for lesion in a soft mask whose highest is `top`. None if it had several labels."""
    if _OVERSHOOT < top <= MAX_SMALL_LABEL:
        return None
    return next((scale for scale in _FULL_SCALES if 0.9 <= top / scale <= _OVERSHOOT), top)


def has_solid_levels(data: np.ndarray) -> bool:
    """Labels are regions, so a voxel mostly equals its neighbours. A slope's or a scan's levels are thin."""
    levels = np.unique(data[data > 0])
    if len(levels) > _MAX_LEVELS:
        return False
    if len(levels) < 2 or levels[0] > 0.999 * levels[-1]:
        return True
    solidity = np.ones(len(levels))
    for lines in (np.moveaxis(data, axis, 0) for axis in range(3)):
        both = (lines[1:] > 0) & (lines[:-1] > 0)
        one, other = np.searchsorted(levels, lines[1:][both]), np.searchsorted(levels, lines[:-1][both])
        pairs = np.bincount(np.concatenate([one, other]), minlength=len(levels))
        equal = 2 * np.bincount(one[one == other], minlength=len(levels))
        solidity = np.minimum(solidity, (equal + 1e-9) / (pairs + 1e-9))
    return bool(np.median(solidity) >= 0.5)


def is_scan(image: np.ndarray) -> bool:
    """A soft mask has middling values only on the slope round its lesion. In a scan they fill a wide area of tissue."""
    data = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
    rank = -min(8, data.size)
    top = np.partition(data.ravel(order="K"), rank)[rank]  # Not a hot voxel.
    support = np.count_nonzero(data > _FAINT * top)
    if support < _SMALLEST_SCAN * data.size:
        return False
    z_scored = abs(data.sum(dtype=float)) < 0.2 * np.abs(data).sum(dtype=float)
    if z_scored or top > _OVERSHOOT * _FULL_SCALES[-1]:
        return True
    if top <= 1 and np.count_nonzero(data > 0.2 * top) < min(3 * np.count_nonzero(data > top / 2), support / 2):
        return False  # Probabilities, well clear of a noisy background.
    scale = full_scale(top)
    middling = (data > _FAINT * top) & (data < 0.7 * (scale or top))
    if scale is None:
        middling &= np.abs(data - np.rint(data)) > 0.25  # Labels are plateaus too.
    change = ndimage.morphological_gradient(data, footprint=ndimage.generate_binary_structure(3, 1))
    return bool(np.count_nonzero(middling & (change < _LEVEL * data)) > _PLATEAU * support)
