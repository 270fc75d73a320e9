"""Scans at a few mm, which is all that aligning them needs."""

import numpy as np
from lesionkit.imaging.resample import interpolate
from lesionkit.imaging.volume import Grid, Volume


def averaged(scan: Volume, voxel_mm: float) -> Volume:
    """Means of blocks of voxels that are at most `voxel_mm` wide, in float32."""
    if not (data := scan.data).size:
        return scan
    sizes = np.clip(voxel_mm / scan.spacing + 0.1, 1, data.shape).astype(int)
    for axis in np.argsort(np.abs(data.strides))[::-1]:
        lines, size = np.moveaxis(data, axis, 0), sizes[axis]
        end = len(lines) - len(lines) % size
        total = lines[:end:size].astype(np.float32)
        for start in range(1, size):
            total += lines[start:end:size]
        data = np.moveaxis(total, 0, axis)
    affine = scan.grid.part((sizes - 1) / 2, data.shape).affine @ np.diag([*sizes, 1])
    return Volume(np.nan_to_num(data / np.float32(sizes.prod()), copy=False, posinf=0, neginf=0), affine)


def sampled(scan: Volume, grid: Grid) -> np.ndarray:
    """NaN outside the scan."""
    return interpolate(averaged(scan.window(grid, margin=1), float(np.linalg.norm(grid.affine[:3, 0]))), grid, 1)[0]
