"""A skull-stripped brain with one tumour, whose look gives its class and whose size does not."""

from pathlib import Path

import numpy as np
from lesionkit.imaging.nifti import write_nifti
from lesionkit.imaging.volume import Grid
from lesionkit.phantoms.fields import coordinates, radius, scanned, texture

SEQUENCES = ("flair", "t2", "t1", "t1c")
EXTENTS_MM = ((46, 62), (71, 83), (91, 96))

# Intensities in FLAIR, T2, T1 and T1c.
_BRAIN, _FLUID, _OEDEMA = (0.42, 0.35, 0.55, 0.45), (0.12, 0.95, 0.15, 0.12), (0.78, 0.66, 0.42, 0.38)
_ENHANCING, _NECROSIS = (0.68, 0.55, 0.45, 0.95), (0.58, 0.78, 0.28, 0.22)
_MISMATCH = (0.38, 0.95, 0.3, 0.28)  # Bright on T2, but suppressed on FLAIR.

LAYERS = {
    "wildtype": ((0.8, _ENHANCING), (0.52, _NECROSIS)),
    "glioblastoma": ((0.8, _ENHANCING), (0.52, _NECROSIS)),
    "glioma": ((0.8, _ENHANCING), (0.55, _NECROSIS)),
    "mutant": ((0.78, _MISMATCH),),
    "astrocytoma": ((0.78, _MISMATCH),),
    "oligodendroglioma": ((0.7, (0.88, 0.7, 0.36, 0.34)),),
    "metastasis": ((0.45, _ENHANCING),),
}
"""From the outside in, within the oedema: each layer's share of the radius, and its intensities."""


def write_brain(folder: Path, label: str, size_bin: int, rng: np.random.Generator) -> dict[str, Path]:
    axes = np.diag([-1.0, -1.0, 1.0]) if rng.random() < 0.5 else np.eye(3)
    middle = rng.uniform(-20, 20, 3)
    grid = Grid.around(middle, axes, (2.0, 2.0, 2.0), (80, 96, 72))
    where = coordinates(grid)
    brain = radius(where, middle, np.array([72, 88, 64]) * rng.uniform(0.95, 1.02)) < 1
    semi_axes = rng.uniform(*EXTENTS_MM[size_bin]) / 2 * rng.permutation([1, *rng.uniform(0.72, 0.95, 2)])
    center = middle + rng.uniform(-0.45, 0.45, 3) * (np.array([68, 84, 61]) - semi_axes)
    reach = radius(where, center, semi_axes)
    lumpy = reach * (1 + 0.07 * texture(rng, grid.shape, 10))
    tissues = [(0, 0, 0, 0), _BRAIN, _FLUID, _OEDEMA]
    kinds = brain.astype(np.uint8)
    for side in (-1, 1):
        kinds[radius(where, middle + np.array([9 * side, 0, 8]), np.array([5, 24, 9])) < 1] = 2
    mask = (reach < 1) & brain
    kinds[mask] = 3
    for share, intensities in LAYERS[label]:
        kinds[mask & (lumpy < share * rng.uniform(0.92, 1.08))] = len(tissues)
        tissues.append(intensities)
    levels = (np.array(tissues) * rng.uniform(0.92, 1.08, (len(tissues), 4))).astype(np.float32)
    grain = 1 + 0.07 * texture(rng, grid.shape, 20)
    vessels = brain & (np.hypot(*(texture(rng.spawn(1)[0], grid.shape, 20) for _ in range(2))) < 0.15)
    paths = {name: folder / f"{name}.nii.gz" for name in (*SEQUENCES, "mask")}
    for index, name in enumerate(SEQUENCES):
        tissue = levels[:, index][kinds] * grain
        if name == "t1c":
            tissue[vessels] = _ENHANCING[index]
        write_nifti(paths[name], scanned(rng, tissue, 0.035, rng.uniform(300, 3000)), grid.affine)
    write_nifti(paths["mask"], mask.astype(np.uint8), grid.affine)
    return paths
