"""Finding the lesion, from a mask or a point."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from lesionkit.errors import UserError
from lesionkit.imaging.loading import as_volume
from lesionkit.imaging.volume import LPS_TO_RAS, Volume, position_text

POINT_REACH_MM = 10.0
"""How far from a mask's component a point may lie, and still pick it."""


@dataclass(frozen=True)
class Lesion:
    center: np.ndarray
    mask: Volume | None = None
    """The chosen component alone, cut to its bounding box."""

    @property
    def volume_ml(self) -> float | None:
        if self.mask is None:
            return None
        return float(np.count_nonzero(self.mask.data) * abs(np.linalg.det(self.mask.affine)) / 1000)

    def extent(self, axes: np.ndarray) -> float:
        """The longest side of the bounding box along `axes`, in mm. A point has none."""
        if self.mask is None:
            return 0.0
        steps = axes.T @ self.mask.affine[:3, :3]
        if np.count_nonzero(np.abs(steps) > 1e-4) == 3:
            sides = np.abs(steps) @ self.mask.data.shape
        else:
            sides = np.ptp(np.argwhere(self.mask.data) @ steps.T, axis=0) + np.abs(steps).max(axis=1)
        return round(float(sides.max()), 2)


def locate_lesion(data: Mapping[str, Any]) -> Lesion:
    """The largest 26-connected component of `mask`, or the one at the point, or else the point itself."""
    point = given_point(data)
    if data.get("mask") is None:
        if point is None:
            raise UserError("there is no mask, and no point, to say where the lesion is")
        return Lesion(point)
    mask = as_volume(data["mask"], "mask")
    found = _bounded(Volume(_selected(mask, data.get("mask_value")), mask.affine, mask.name, mask.notes))
    # Memory order is the fast order for scipy, and NIfTI's is the reverse of numpy's.
    components = ndimage.label(found.data.T, np.ones((3, 3, 3)))[0].T
    if point is None:
        sizes = np.bincount(components.T[found.data.T])
        candidates = np.flatnonzero(sizes == sizes.max())[:64]
    else:
        candidates = np.array([_component_at(point, components, found)])
    parts = [_bounded(Volume(components == number, found.affine, mask.name, mask.notes)) for number in candidates]
    # Equal sizes are settled by position, which does not depend on how the mask was stored.
    return max((Lesion(_center_of_mass(part), part) for part in parts), key=lambda one: tuple(one.center.round(2)))


def given_point(data: Mapping[str, Any]) -> np.ndarray | None:
    points = [
        apply_affine(to_ras, _three_numbers(key, data[key]))
        for key, to_ras in (("point_ras", np.eye(4)), ("point_lps", LPS_TO_RAS))
        if data.get(key) is not None
    ]
    if len(points) == 2 and np.linalg.norm(points[0] - points[1]) > 1:
        raise UserError(f"point_ras and point_lps disagree: {position_text(points[0])} and {position_text(points[1])}")
    return points[0] if points else None


def _three_numbers(key: str, value: Any) -> np.ndarray:
    parts = value
    if isinstance(value, str):
        text = value.replace("−", "-").strip("()[] ")
        parts = [part.replace(",", ".") for part in re.split(r"[,;]?\s+|;", text)]  # Commas may be decimal ones.
        if len(parts) != 3:
            parts = text.split(",")
    try:
        numbers = np.array([float(part) for part in parts])
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if len(numbers) != 3 or not np.isfinite(numbers).all():
        raise UserError(f"{key} must be three numbers in mm, such as 25.7 31.9 -38.5, not {value!r}")
    return numbers


def _selected(mask: Volume, value: Any) -> np.ndarray:
    if value is None:
        selected = np.abs(mask.data) > 1e-4 if mask.data.dtype.kind == "f" else mask.data != 0
    else:
        try:
            number = np.float32(str(value).replace(",", "."))
        except ValueError:
            raise UserError(f"mask_value must be a number, not {value!r}") from None
        selected = np.abs(mask.data - number) < 1e-3
    if not selected.any():
        raise UserError(f"the mask {mask.name} " + ("is empty" if value is None else f"has no voxel of value {value}"))
    return selected


def _bounded(mask: Volume) -> Volume:
    data, start = mask.data, [0, 0, 0]
    for axis in np.argsort(np.abs(data.strides))[::-1]:
        filled = np.flatnonzero(data.any(axis=tuple(other for other in range(3) if other != axis)))
        start[axis] = filled[0]
        data = data[(slice(None),) * axis + (slice(filled[0], filled[-1] + 1),)]
    return Volume(data, mask.grid.part(start, data.shape).affine, mask.name, mask.notes)


def _center_of_mass(mask: Volume) -> np.ndarray:
    plane = mask.data.sum(axis=2, dtype=np.int32)
    profiles = (plane.sum(axis=1), plane.sum(axis=0), mask.data.sum(axis=(0, 1), dtype=np.int32))
    return apply_affine(mask.affine, [np.average(np.arange(len(counts)), weights=counts) for counts in profiles])


def _component_at(point: np.ndarray, components: np.ndarray, mask: Volume) -> int:
    voxels = np.argwhere(mask.data)
    positions = apply_affine(mask.affine, voxels)
    distances = np.linalg.norm(positions - point, axis=1)
    nearest = distances.argmin()
    if distances[nearest] > POINT_REACH_MM:
        raise UserError(
            f"the point at {position_text(point)} is {distances[nearest]:.0f} mm from the mask {mask.name}, "
            f"whose nearest voxel is at {position_text(positions[nearest])}"
        )
    return int(components[tuple(voxels[nearest])])
