"""The slices of a scan that an outline's planes lie on."""

from collections.abc import Iterable

import numpy as np
from lesionkit.imaging.volume import Volume
from nibabel.affines import apply_affine

_OFF_PLANE = 0.1  # Of a slice.
_ROUNDING_MM = 0.06
_SAME_PLANE_MM = 0.12


def slicings(scans: Iterable[Volume], normal: np.ndarray, points: np.ndarray) -> list[np.ndarray]:
    """The affine of each scan whose slices hold all `points`, with the axis across those slices as its third."""
    found = []
    for scan in scans:
        across = np.linalg.inv(scan.affine)[:3, :3]
        axis = int((alignment := np.abs(across @ normal) / np.linalg.norm(across, axis=1)).argmax())
        affine = scan.affine[:, [*(other for other in range(3) if other != axis), axis, 3]]
        if scan.oriented and alignment[axis] > 0.9995 and on_slices(affine, points):
            found.append(affine)
    return found


def on_slices(affine: np.ndarray, points: np.ndarray) -> bool:
    heights = apply_affine(np.linalg.inv(affine), points)[:, 2]
    return bool(np.abs(heights - np.rint(heights)).max() <= min(0.25, _OFF_PLANE + _ROUNDING_MM / thickness(affine)))


def thickness(affine: np.ndarray) -> float:
    return float(1 / np.linalg.norm(np.linalg.inv(affine)[2, :3]))


def gaps_between(heights: np.ndarray) -> np.ndarray:
    """From each plane to the next, in mm. Several frames or contours may share a plane."""
    gaps = np.diff(np.sort(heights))
    return gaps[gaps > _SAME_PLANE_MM]


def even_step(heights: np.ndarray) -> float:
    """The least gap, evened out over the whole stack so that rounded positions do not add up."""
    gaps = gaps_between(heights)
    return float(np.ptp(heights) / np.rint(gaps / np.median(gaps[gaps < 1.5 * gaps.min()])).sum())
