"""Telling whether a scan of the head shows the skull."""

import numpy as np
from lesionkit.imaging.quality import finite_sample
from lesionkit.imaging.volume import Volume

_LEAST_EMPTY = 0.25  # Of the image. Even its own box is half empty round a stripped brain.
_LARGEST_BRAIN_ML = 2300.0
_SCALP_MM, _BONE_MM, _BRAIN_MM = 8.0, 20.0, 45.0  # How deep under the surface each reaches.
_BONE = 0.4  # Of the brightness of the scalp and of the brain.
_HEAD_WIDTH_MM, _AIR = 90.0, 0.15


def is_stripped(scan: Volume) -> bool:
    """An empty background is not enough, as scanners and other programs also blank the air round a head."""
    sample = finite_sample(scan)
    values, counts = np.unique(sample.data, return_counts=True)
    if counts.max() < _LEAST_EMPTY * sample.data.size:
        return False
    filled_ml = (sample.data.size - counts.max()) * sample.grid.voxel_ml
    return filled_ml < _LARGEST_BRAIN_ML and not _has_bone_under_scalp(scan, sample, values[counts.argmax()])


def _has_bone_under_scalp(scan: Volume, sample: Volume, empty: float) -> bool:
    """Along lines from the left and the right, in the fullest axial slice, bone is dark in every sequence."""
    fullest = (sample.data != empty).sum(axis=(0, 1)).argmax() * round(sample.spacing[2] / scan.spacing[2])
    plane = np.nan_to_num(scan.data[:, ::4, fullest].T.astype(np.float32), posinf=0, neginf=0) - empty
    scalp, bone, brain = (max(1, round(depth / scan.spacing[0])) for depth in (_SCALP_MM, _BONE_MM, _BRAIN_MM))
    lines = np.vstack([plane, plane[:, ::-1]])
    lines = lines[(lines > 0).sum(axis=1) > 2 * brain]
    if not len(lines) or brain <= bone or plane.min() < 0:
        return False
    surface = (lines > 0.3 * np.median(lines[lines > 0])).argmax(axis=1)[:, None]
    inwards = np.take_along_axis(lines, np.minimum(surface + np.arange(brain), lines.shape[1] - 1), axis=1)
    beside = np.minimum(inwards[:, :scalp].max(axis=1), np.median(inwards[:, bone:], axis=1))
    return bool(np.mean(inwards[:, scalp // 4 : bone].min(axis=1) < _BONE * beside) > 0.7)


def is_whole_head(scan: Volume) -> bool:
    """Whether it spans the head from side to side, and so can be stripped. A box round a lesion cannot."""
    sample = finite_sample(scan)
    low, high = np.percentile(sample.data, [1, 95])
    tissue = sample.data > low + _AIR * (high - low)
    for axis in (0, 1):
        shares = tissue.mean(axis=(1 - axis, 2))
        width = np.count_nonzero(shares > 0.1 * shares.max()) * sample.spacing[axis]
        if width < _HEAD_WIDTH_MM or max(shares[0], shares[-1]) > 0.5 * shares.max():
            return False
    return True
