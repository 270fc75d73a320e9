"""Rigid registration: a search over the whole scans, and then small steps on ever finer grids round the lesion."""

from functools import cache
from itertools import product

import numpy as np
from lesionkit.imaging.prepare.coarse import averaged, sampled
from lesionkit.imaging.prepare.edges import Template, edge_directions
from lesionkit.imaging.prepare.rigid import STILL, motion_mm, moved, rigid
from lesionkit.imaging.volume import Grid, Volume
from nibabel.affines import apply_affine
from scipy import fft

_SIDE = 32
_TURN = np.radians(14)
_MOST_TURNS = 3
_LEVELS = ((7.0, 28), (4.0, 36), (2.0, 56))  # A voxel in mm, and the voxels a side.
_MOST_STEPS, _MARGIN = 15, 12
_WILD_STEP = 3  # In voxels. Edges that have nothing in common give such steps.


def _tissue(scan: Volume) -> np.ndarray:
    """A sample of the positions that are not air."""
    sample = scan.thinned()
    values = np.nan_to_num(sample.data, posinf=0, neginf=0)
    unlike_air = np.abs(values - np.median(values[:: len(values) - 1 or 1, :: values.shape[1] - 1 or 1]))
    return apply_affine(sample.affine, np.argwhere(unlike_air >= 0.2 * np.percentile(unlike_air, 99)))


def tissue_center(scan: Volume) -> np.ndarray:
    return _tissue(scan).mean(axis=0)


def best_match(reference: Volume, scan: Volume) -> np.ndarray:
    """Every shift is tried at once, by Fourier transform, for each of a few turns."""
    tissues = _tissue(reference), _tissue(scan)
    ours, theirs = (points.mean(axis=0) for points in tissues)
    voxel = max(1.3 * max(np.ptp(points, axis=0).max() for points in tissues) / _SIDE, 2.0)
    grid = Grid.around(ours, reference.axes, [voxel] * 3, [_SIDE] * 3)
    scan = averaged(scan, voxel)

    def spectrum(volume: Volume) -> np.ndarray:
        return fft.rfftn(edge_directions(sampled(volume, grid)), axes=(1, 2, 3))

    wanted = spectrum(reference)

    @cache
    def tried(turns: tuple[int, ...]) -> tuple[float, np.ndarray]:
        start = rigid(theirs, _TURN * np.array(turns), ours - theirs)
        products = fft.irfftn((wanted * spectrum(moved(scan, start)).conj()).sum(axis=0), grid.shape)
        peak = (np.array(np.unravel_index(products.argmax(), grid.shape)) + _SIDE // 2) % _SIDE - _SIDE // 2
        shift = rigid(ours, np.zeros(3), grid.affine[:3, :3] @ peak)
        return products.max(), shift @ start

    best: tuple[int, ...] = (0, 0, 0)
    last = None
    while best != last and max(map(abs, best)) < _MOST_TURNS:
        around = product(*((turn, turn - 1, turn + 1) for turn in best))
        best, last = max(around, key=lambda turns: tried(turns)[0]), best
    return tried(best)[1]


def settled(template: Template, scan: Volume, movement: np.ndarray, within: float) -> tuple[np.ndarray, float]:
    """`movement` after steps that end `within` that share of a voxel, and the agreement before the last."""
    voxel = float(np.linalg.norm(template.grid.affine[:3, 0]))
    coarse = averaged(moved(scan, movement).window(template.grid, margin=_MARGIN), voxel)
    total = STILL
    for _ in range(_MOST_STEPS):
        agreement, correction, _ = template.compare(moved(coarse, total))
        if (size := motion_mm(correction, template.grid.center) / voxel) > _WILD_STEP:
            break
        total = correction @ total
        if size < within:
            break
    return total @ movement, agreement


def refined(reference: Volume, scan: Volume, movement: np.ndarray, center: np.ndarray) -> np.ndarray:
    for voxel, side in _LEVELS:
        movement = settled(Template.around(reference, center, voxel, side), scan, movement, within=0.02)[0]
    return movement
