"""Checks on whole scans, made on a thin sample of their voxels so that they cost little."""

import hashlib

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.background import raised_background
from lesionkit.imaging.lesion import Lesion
from lesionkit.imaging.volume import Grid, Volume, position_text
from nibabel.affines import apply_affine

_TISSUE_LEVEL = 0.05  # Of the scan's range of intensities, above its background.
_TISSUE_REACH_MM = 10.0
_ORGAN_ML = 150.0  # Under this, a mask of all the tissue may be a lesion that was cut out.
_MAX_LESION_ML = 1000.0


def finite_sample(volume: Volume) -> Volume:
    """`Volume.thinned`, with 0 for NaN and infinity."""
    sample = volume.thinned()
    return Volume(np.nan_to_num(sample.data, posinf=0, neginf=0), sample.affine)


def require_lesion_in_tissue(key: str, volume: Volume, lesion: Lesion, extent: float) -> None:
    where = f"the lesion at {position_text(lesion.center)}"
    scan = f"{key} ({volume.name}), which is centred at {position_text(volume.grid.center)}"
    if not volume.grid.contains(lesion.center):
        hint = ". Are LPS and RAS swapped?" if lesion.mask is None else ""
        raise UserError(f"{where} is outside {scan}{hint}")
    side = extent + 2 * _TISSUE_REACH_MM
    nearby = volume.window(Grid.around(lesion.center, volume.axes, [side] * 3, [2] * 3))
    sample = finite_sample(volume)
    low, high = np.percentile(sample.data, [1, 99])
    near_low, near_high = np.percentile(finite_sample(nearby).data, [0, 100])
    if near_low == near_high and low == high:
        raise UserError(f"{key} ({volume.name}) is blank or constant round {where}")
    empty = near_low == near_high and near_low in (0, raised_background(volume))
    if empty or near_high <= low + _TISSUE_LEVEL * (high - low):
        raise UserError(f"{where} is far from all tissue in {scan}")
    if lesion.mask and (size := lesion.volume_ml or 0) > _ORGAN_ML:
        tissue = apply_affine(sample.affine, np.argwhere(sample.data != sample.data[0, 0, 0]))
        if size > _MAX_LESION_ML or lesion.mask.at(tissue).sum() > 0.8 * len(tissue):
            raise UserError(f"{lesion.mask.name} is not a mask of a lesion: with {size:.0f} ml, it marks a whole organ")


def fingerprint(volume: Volume) -> str:
    """A hash of the voxel values that is the same in any storage order, type or file format."""
    slabs = volume.data.transpose(np.argsort(np.abs(volume.data.strides))[::-1])
    slabs = slabs[tuple(slice(None, None, 1 if stride > 0 else -1) for stride in slabs.strides)]
    total = sum(int(slab.astype(np.float32).view(np.uint32).sum(dtype=np.uint32)) for slab in slabs) % 2**32
    plane = slabs.max(axis=0)
    peaks = np.sort(np.concatenate([plane.max(axis=0), plane.max(axis=1), slabs.max(axis=(1, 2))]).astype(np.float32))
    return hashlib.sha256(peaks.tobytes() + str(total).encode()).hexdigest()[:24]
