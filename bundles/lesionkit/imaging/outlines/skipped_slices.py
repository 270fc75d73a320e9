"""Filling the slices that were passed over in drawing contours, but not the gap between two foci."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import ndimage

_SPARSE_GAP_MM = 12.0  # Where contours were drawn on every second or third slice.
_SLIP_MM = 4.0  # Or one slice, among contours on every slice.
_BLUNT = 0.5  # A lesion tapers to its end. A contour with this share of the largest area is not there yet.


def fill_skipped_slices(data: np.ndarray, spacing: Sequence[float]) -> int:
    """Changes `data`, whose slices are its last axis. Returns how many were filled."""
    areas = np.count_nonzero(data, axis=(0, 1))
    drawn = np.flatnonzero(areas)
    runs = np.split(drawn, np.flatnonzero(np.diff(drawn) > 1) + 1)
    is_sparse = 2 * (len(runs) - 1) >= len(drawn) - 1
    for lower, upper in pairwise(runs):
        below, above = lower[-1], upper[0]
        missing = above - below - 1
        if is_sparse:
            is_skipped = missing == 1 or missing * spacing[2] <= _SPARSE_GAP_MM
        else:
            is_blunt = areas[below] >= _BLUNT * areas[lower].max() and areas[above] >= _BLUNT * areas[upper].max()
            is_skipped = (missing == 1 or missing * spacing[2] <= _SLIP_MM) and is_blunt
        if is_skipped and (data[..., below] & data[..., above]).any():
            low, high = (_depth(data[..., a], data[..., b], spacing[:2]) for a, b in ((below, above), (above, below)))
            for step in range(1, missing + 1):
                data[..., below + step] = low + (high - low) * step / (missing + 1) > 0
    return int(data.any(axis=(0, 1)).sum()) - len(drawn)


def _depth(plane: np.ndarray, facing: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """The signed distance into those parts of `plane` that go on in `facing`."""
    parts = ndimage.label(plane, np.ones((3, 3)))[0]
    inside = np.isin(parts, parts[plane & facing])
    return ndimage.distance_transform_edt(inside, spacing) - ndimage.distance_transform_edt(~inside, spacing)
