"""Putting a map that was computed on a crop back onto its scan."""

import numpy as np
from lesionkit.imaging.resample import interpolate
from lesionkit.imaging.volume import Grid, Volume


def onto_scan(values: np.ndarray, crop: Grid, scan: Grid, order: int) -> np.ndarray:
    """`values`, which fill the box of `crop` at any resolution, on the grid `scan`. Outside the box is 0.

    Use `order` 0 for labels, and 1 for a smooth map.
    """
    source = Volume(values, crop.coarsened(values.shape).affine)
    result = np.zeros(scan.shape, np.float32, order="F")
    box = Grid.around(crop.center, crop.affine[:3, :3], crop.shape, (2, 2, 2))
    covered = Volume(result, scan.affine).window(box)
    if covered.data.size:
        covered.data[...] = np.nan_to_num(interpolate(source.window(covered.grid), covered.grid, order)[0])
    return result
