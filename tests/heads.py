"""Phantom brains as a hospital would export them: inside a skull, and out of line."""

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation


def movement(center, mm, degrees, rng):
    """A turn about `center` and a shift, each in a random direction."""
    axis, direction = (one / np.linalg.norm(one) for one in rng.normal(size=(2, 3)))
    turn = Rotation.from_rotvec(axis * degrees, degrees=True).as_matrix()
    return nib.affines.from_matvec(turn, center - turn @ center + direction * mm)


def with_skull(path, noise=0.03):
    """The voxels and affine of a stripped scan, with dark bone, a bright scalp and air put round it."""
    image, margin = nib.load(path), 8
    data = np.pad(np.asarray(image.dataobj), margin)
    away, usual = ndimage.distance_transform_edt(data == 0, image.header.get_zooms()), np.median(data[data > 0])
    outside = np.select([away <= 6, away <= 12], [0.1, 1.5]) + noise * np.random.default_rng(0).rayleigh(
        size=data.shape
    )
    affine = image.affine @ nib.affines.from_matvec(np.eye(3), [-margin] * 3)
    return np.where(data > 0, data, outside * usual).astype(np.int16), affine
