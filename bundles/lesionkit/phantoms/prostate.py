"""A pelvis with prostate lesions, on two tilted, unequal grids. The higher the risk, the darker the ADC."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from lesionkit.imaging.nifti import write_nifti
from lesionkit.imaging.volume import Grid
from lesionkit.phantoms.fields import coordinates, radius, scanned, texture
from scipy.spatial.transform import Rotation

# Intensities in T2 and ADC.
_FAT, _RECTUM, _PERIPHERAL, _TRANSITION = (0.6, 0.1), (0.1, 0.05), (0.85, 0.95), (0.6, 0.85)
LESIONS = {
    "low": (0.45, 0.66),
    "medium": (0.4, 0.43),
    "high": (0.35, 0.2),
    "insignificant": (0.45, 0.66),
    "significant": (0.38, 0.3),
}
_GRIDS = {"t2": ((0.7, 0.7, 3.0), (160, 160, 18)), "adc": ((2.0, 2.0, 3.6), (56, 64, 16))}


def write_prostate(
    folder: Path, labels: Sequence[str], rng: np.random.Generator
) -> tuple[dict[str, Path], list[np.ndarray]]:
    """One patient with one or two lesions. Returns the files, and the lesions' centres. Mask value n is lesion n."""
    middle = rng.uniform(-30, 30, 3)
    gland = np.array([25, 20, 21]) * rng.uniform(0.95, 1.1)
    sides = rng.permutation([-1, 1])[: len(labels)]
    centers = [
        middle + np.array([side * rng.uniform(11, 14), rng.uniform(-7, 7), rng.uniform(-4, 4)]) for side in sides
    ]
    semi_axes = [rng.uniform(6.5, 9, 3) for _ in labels]
    tissues = [_FAT, _RECTUM, _PERIPHERAL, _TRANSITION, *(LESIONS[label] for label in labels)]
    levels = (np.array(tissues) + rng.uniform(-0.03, 0.03, (len(tissues), 2))).astype(np.float32)
    tilt = np.array([rng.uniform(-25, 25), rng.uniform(-4, 4), rng.uniform(-4, 4)])
    paths = {name: folder / f"{name}.nii.gz" for name in (*_GRIDS, "mask")}
    for index, (name, (spacing, shape)) in enumerate(_GRIDS.items()):
        axes = Rotation.from_euler("xyz", tilt + index * rng.uniform(-5, 5, 3), degrees=True).as_matrix() * [-1, -1, 1]
        grid = Grid.around(middle + rng.uniform(-3, 3, 3), axes, spacing, shape)
        where = coordinates(grid)
        shapes = [
            (middle - np.array([0, 33, 0]), np.array([14, 11, 90])),
            (middle, gland),
            (middle + np.array([0, 4, 0]), gland * 0.6),
            *zip(centers, semi_axes, strict=True),
        ]
        kinds = np.zeros(shape, np.uint8)
        for kind, (center, size) in enumerate(shapes, start=1):
            kinds[radius(where, center, size) < 1] = kind
        tissue = levels[:, index][kinds] * (1 + 0.05 * texture(rng, shape, 12))
        write_nifti(paths[name], scanned(rng, tissue, 0.025, rng.uniform(400, 2400)), grid.affine)
        if name == "t2":
            write_nifti(paths["mask"], np.maximum(kinds, 3) - 3, grid.affine)
    return paths, centers
