"""Rigid registration: a search over the whole scans, and then small steps on ever finer grids round the lesion."""

from functools import cache
from itertools import product

import numpy as np
from lesionkit.imaging.prepare.coarse import averaged, sampled
from lesionkit.imaging.prepare.edges import Template, best_shift, edge_directions, spectrum
from lesionkit.imaging.prepare.rigid import STILL, motion_mm, moved, rigid
from lesionkit.imaging.volume import Grid, Volume
from nibabel.affines import apply_affine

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
    wanted = spectrum(edge_directions(sampled(reference, grid)))

    @cache
    def tried(turns: tuple[int, ...]) -> tuple[float, np.ndarray]:
        start = rigid(theirs, _TURN * np.array(turns), ours - theirs)
        match, shift = best_shift(wanted, spectrum(edge_directions(sampled(moved(scan, start), grid))), grid)
        return match, shift @ start

    best: tuple[int, ...] = (0, 0, 0)
    last = None
    while best != last and max(map(abs, best)) < _MOST_TURNS:
        around = product(*((turn, turn - 1, turn + 1) for turn in best))
        best, last = max(around, key=lambda turns: tried(turns)[0]), best
    return tried(best)[1]


def settled(
    template: Template, scan: Volume, movement: np.ndarray, within: float, one_outline: bool | None = None
) -> tuple[np.ndarray, float]:
    """`movement` after steps that end `within` that share of a voxel, and the agreement before the last."""
    voxel = float(np.linalg.norm(template.grid.affine[:3, 0]))
    coarse = averaged(moved(scan, movement).window(template.grid, margin=_MARGIN), voxel)
    total = STILL
    for _ in range(_MOST_STEPS):
        agreement, correction, one_outline, _ = template.compare(moved(coarse, total), one_outline)
        if (size := motion_mm(correction, template.grid.center) / voxel) > _WILD_STEP:
            break
        total = correction @ total
        if size < within:
            break
    return total @ movement, agreement


def refined(reference: Volume, scan: Volume, movement: np.ndarray, center: np.ndarray, one_outline: bool) -> np.ndarray:
    for voxel, side in _LEVELS[1:] if one_outline else _LEVELS:  # Without the outline, the coarsest shows too little.
        movement = settled(Template.around(reference, center, voxel, side), scan, movement, 0.02, one_outline)[0]
    return movement
