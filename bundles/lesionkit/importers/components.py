"""The separate lesions in a mask."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from lesionkit.imaging.volume import Volume
from nibabel.affines import apply_affine
from scipy import ndimage


class MaskComponent(NamedTuple):
    value: float
    point: np.ndarray
    """Its voxel nearest to its centre, which for a curved lesion lies outside it. In RAS mm."""
    volume_ml: float


def components(mask: Volume) -> Iterator[MaskComponent]:
    """Each 26-connected component of each value, as `locate_lesion` would find it by `mask_value` and the point."""
    for value in np.unique(mask.data[mask.data != 0]):
        numbered = ndimage.label(mask.data == value, np.ones((3, 3, 3)))[0]
        for number, box in enumerate(ndimage.find_objects(numbered), start=1):
            voxels = np.argwhere(numbered[box] == number) + np.array([side.start for side in box])
            positions = apply_affine(mask.affine, voxels)
            nearest = np.linalg.norm(positions - positions.mean(axis=0), axis=1).argmin()
            yield MaskComponent(float(value), positions[nearest], len(voxels) * mask.grid.voxel_ml)
