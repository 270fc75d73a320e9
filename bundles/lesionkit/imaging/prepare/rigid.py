"""Rigid movements, as 4 × 4 matrices from RAS to RAS."""

from dataclasses import replace

import numpy as np
from lesionkit.imaging.volume import Volume
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

STILL = np.eye(4)
_RADIUS_MM = 25.0


def rigid(center: np.ndarray, turn: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """`turn` is a rotation vector about `center`, in radians."""
    rotation = Rotation.from_rotvec(turn).as_matrix()
    return from_matvec(rotation, center - rotation @ center + shift)


def is_still(movement: np.ndarray) -> bool:
    return np.array_equal(movement, STILL)


def moved(scan: Volume, movement: np.ndarray) -> Volume:
    """Only the affine changes, so the voxels are resampled once, when they are cropped."""
    return replace(scan, affine=movement @ scan.affine)


def shift_mm(movement: np.ndarray, point: np.ndarray) -> float:
    return float(np.linalg.norm(apply_affine(movement, point) - point))


def motion_mm(movement: np.ndarray, center: np.ndarray) -> float:
    """The root mean square shift on a lesion-sized sphere, in which a turn about `center` counts too."""
    points = center + _RADIUS_MM * np.vstack([np.eye(3), -np.eye(3)])
    return float(np.sqrt(np.square(apply_affine(movement, points) - points).sum(axis=1).mean()))
