"""What the measurements and the views share: a lesion's box, and the scans and the lesion on a grid."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.lesion import Lesion
from lesionkit.imaging.resample import interpolate, resample
from lesionkit.imaging.volume import Grid, Volume
from nibabel.affines import apply_affine

POINT_RADIUS_MM = 6.0
"""A point stands for a ball of this radius."""
DARK = 0.15
"""Of nearby tissue's 90th percentile. Air, bone and a stripped background are darker."""
_HALF = 0.49  # Not 0.5, at which rounding would decide the positions that lie midway between voxels.


@dataclass(frozen=True)
class Box:
    """The lesion's bounding box, along the axes of the first scan that is present, in nearest-RAS order."""

    scan: Volume
    center: np.ndarray
    sides: np.ndarray

    @classmethod
    def of(cls, volumes: Mapping[str, Volume | None], lesion: Lesion) -> "Box":
        scan = next((volume.canonical() for volume in volumes.values() if volume is not None), None)
        if scan is None:
            raise UserError(f"the sequence(s) {', '.join(volumes)} are all missing")
        if lesion.mask is None:
            return cls(scan, lesion.center, np.full(3, 2 * POINT_RADIUS_MM))
        mask, axes = lesion.mask.canonical(), scan.axes
        steps = axes.T @ mask.affine[:3, :3]
        parallel = np.count_nonzero(np.abs(steps) > 1e-4) == 3
        voxels = list(product(*((0, side - 1) for side in mask.data.shape))) if parallel else np.argwhere(mask.data)
        along = apply_affine(mask.affine, voxels) @ axes
        low, high = along.min(axis=0), along.max(axis=0)
        return cls(scan, axes @ (low + high) / 2, (high - low + np.abs(steps).max(axis=1)).round(2))

    def whole_slices(self, distance: float) -> float:
        """The multiple of the scan's slice spacing that is nearest to `distance`, and at least one."""
        spacing = float(self.scan.spacing[2])
        return spacing * max(1, int(distance / spacing + 0.501))

    def on_a_slice(self, point: np.ndarray) -> np.ndarray:
        """`point`, moved to the nearest slice: a plane between two thick slices would be blurred."""
        index = self.scan.grid.indices(point)
        index[2] = np.clip(np.floor(index[2] + 0.501), 0, self.scan.data.shape[2] - 1)
        return apply_affine(self.scan.affine, index)


def brightness_on(grid: Grid, scan: Volume) -> np.ndarray:
    """The scan's values above its darkest, which stands in for the zero that rescaling loses. NaN outside it."""
    scan = scan.canonical()
    sample = scan.thinned().data
    sample = sample[np.isfinite(sample)]
    darkest = float(np.percentile(sample, 0.1)) if sample.size else 0.0
    # `resample` puts the background of a scan that was z-scored inside the brain back at its zero. A corner shows it.
    darkest = min(darkest, float(np.median(resample(scan, Grid(scan.affine, scan.data[:3, :3, :3].shape), 1)[0])))
    return np.maximum(resample(scan, grid, 1)[0] - darkest, 0)


def lesion_on(grid: Grid, lesion: Lesion) -> np.ndarray:
    """Which positions of `grid` are in the lesion. At least one is."""
    if lesion.mask is not None:
        inside = interpolate(lesion.mask.canonical(), grid, 1)[0] > _HALF
        if inside.any():
            return inside
    offsets = zip(np.ogrid[tuple(map(slice, grid.shape))], grid.indices(lesion.center), strict=True)
    steps = np.linalg.norm(grid.affine[:3, :3], axis=0)
    squared = sum((step * (index - center)) ** 2 for step, (index, center) in zip(steps, offsets, strict=True))
    reach = POINT_RADIUS_MM**2 if lesion.mask is None else 0
    return np.asarray(squared <= max(reach, np.min(squared)) + 1e-2)
