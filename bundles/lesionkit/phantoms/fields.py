"""Smooth shapes and textures for phantoms."""

import numpy as np
from lesionkit.imaging.volume import Grid
from scipy import ndimage

Coordinates = list[np.ndarray]


def coordinates(grid: Grid) -> Coordinates:
    """R, A and S of every voxel, as arrays that broadcast together."""
    steps = np.ogrid[tuple(map(slice, grid.shape))]
    return [
        np.asarray(row[3] + sum(w * step for w, step in zip(row[:3], steps, strict=True) if w), dtype=np.float32)
        for row in grid.affine[:3]
    ]


def radius(where: Coordinates, center: np.ndarray, semi_axes: np.ndarray) -> np.ndarray:
    """0 at the centre of an ellipsoid, and 1 on its surface."""
    return np.sqrt(sum(((x - float(c)) / float(a)) ** 2 for x, c, a in zip(where, center, semi_axes, strict=True)))


def texture(rng: np.random.Generator, shape: tuple[int, ...], cells: int) -> np.ndarray:
    """A smooth random field with `cells` bumps an axis, and a spread of about 1."""
    field = rng.standard_normal((cells,) * 3, dtype=np.float32)
    for side in shape:
        weights = ndimage.zoom(np.eye(cells, dtype=np.float32), (1, side / cells), order=3, mode="nearest")
        field = np.tensordot(field, weights, (0, 0))
    return field


def scanned(rng: np.random.Generator, tissue: np.ndarray, noise: float, gain: float) -> np.ndarray:
    """What a scanner makes of `tissue`: a bias field, noise, and a gain that differs from scan to scan."""
    signal = tissue * (1 + 0.04 * texture(rng, tissue.shape, 3))
    signal += noise * rng.uniform(0.5, 1.5) * rng.standard_normal(tissue.shape, dtype=np.float32)
    return np.where(tissue > 0, np.abs(signal) * gain + 1, 0).astype(np.int16)
