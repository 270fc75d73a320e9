"""Finding the lesion, from a mask or a point."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.belonging import drawn_on
from lesionkit.imaging.loading import as_volume
from lesionkit.imaging.masks import bounded, lesion_voxels
from lesionkit.imaging.points import POINT_REACH_MM, given_point
from lesionkit.imaging.volume import Volume, position_text
from monai.data import MetaTensor
from nibabel.affines import apply_affine
from scipy import ndimage

_SECOND_FOCUS = 0.5  # Of the volume of the first.


@dataclass(frozen=True)
class Lesion:
    center: np.ndarray
    mask: Volume | None = None
    """The chosen component alone, cut to its bounding box."""
    reference: str | None = None
    """The key of the sequence that the mask was drawn on, where that can be told."""

    @property
    def volume_ml(self) -> float | None:
        return None if self.mask is None else self.mask.filled_ml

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
    images = {key: as_volume(image, key) for key, image in data.items() if _is_volume(image)}
    _require_one_space(list(images.values()), point)
    if data.get("mask") is None:
        if point is None:
            raise UserError("there is no mask, and no point, to say where the lesion is")
        return Lesion(point)
    mask, scans = as_volume(data["mask"], "mask"), {key: image for key, image in images.items() if key != "mask"}
    reference = drawn_on(mask, scans)
    found = lesion_voxels(mask, data.get("mask_value"), next((scan.grid for scan in scans.values()), None))
    # Memory order is the fast order for scipy, and NIfTI's is the reverse of numpy's.
    components = ndimage.label(found.data.T, np.ones((3, 3, 3)))[0].T
    if point is None:
        sizes = np.bincount(components.T[found.data.T])
        candidates = np.flatnonzero(sizes == sizes.max())[:64]
        found = replace(found, notes=(*found.notes, *_other_foci(sizes, found)))
    else:
        candidates = np.array([_component_at(point, components, found)])
    parts = [bounded(replace(found, data=components == number)) for number in candidates]
    lesions = [Lesion(apply_affine(part.affine, ndimage.center_of_mass(part.data)), part, reference) for part in parts]
    # Equal sizes are settled by position, which does not depend on how the mask was stored.
    return max(lesions, key=lambda one: tuple(one.center.round(2)))


def _is_volume(image: Any) -> bool:
    return isinstance(image, MetaTensor) and (image.ndim == 3 or (image.ndim == 4 and len(image) == 1))


def _require_one_space(images: Sequence[Volume], point: np.ndarray | None) -> None:
    """A file with no orientation can only be matched voxel for voxel: a guess might mirror it against the others."""
    unplaced = next((image for image in images if not image.oriented), None)
    if unplaced is None:
        return
    apart = [
        image.name
        for image in images
        if image.data.shape != unplaced.data.shape or not np.allclose(image.affine, unplaced.affine, atol=1e-3)
    ]
    if apart or point is not None:
        raise UserError(
            f"{unplaced.name} does not state its orientation, so it cannot be matched with "
            f"{apart[0] if apart else 'a point'}. Convert it again, to NIfTI with a qform or sform"
        )


def _other_foci(sizes: np.ndarray, mask: Volume) -> Iterator[str]:
    large = np.sort(sizes[sizes >= _SECOND_FOCUS * sizes.max()])[::-1] * mask.grid.voxel_ml
    if len(large) > 1:
        yield (
            f"the mask has {len(large)} large foci: the largest ({large[0]:.3g} ml) was used, and the second "
            f"({large[1]:.3g} ml) was left out. Give a point to choose"
        )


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
