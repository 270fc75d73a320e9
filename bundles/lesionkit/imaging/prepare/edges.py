"""Comparing two sequences by the direction of their edges, which they share however their contrasts differ."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from lesionkit.imaging.prepare.coarse import sampled
from lesionkit.imaging.prepare.rigid import STILL, rigid
from lesionkit.imaging.volume import Grid, Volume
from nibabel.affines import from_matvec
from scipy import fft, ndimage

_FEWEST_VOXELS, _FEWEST_INSIDE = 300, 3000
_RIM_WEIGHT = 0.6  # A stripped scan's outline is partly its program's.


def _differences(values: np.ndarray) -> np.ndarray:
    """Between each voxel's two neighbours, along each of the last three axes. At the border they are 0."""
    result = np.zeros((3, *values.shape), np.float32)
    result[0, ..., 1:-1, :, :] = values[..., 2:, :, :] - values[..., :-2, :, :]
    result[1, ..., 1:-1, :] = values[..., 2:, :] - values[..., :-2, :]
    result[2, ..., 1:-1] = values[..., 2:] - values[..., :-2]
    return result


def edge_directions(values: np.ndarray) -> np.ndarray:
    """Five numbers a voxel. The product of two voxels' is largest where their edges are parallel, of either sign.

    They are 0 where nothing is known: next to NaN, and in a flat background.
    """
    slopes = _differences(values)
    squares = np.einsum("k...,k...->...", slopes, slopes)
    known = squares > 0
    if not known.any():
        return np.zeros((5, *values.shape), np.float32)
    x, y, z = np.where(known, slopes / np.sqrt(squares + np.median(squares[known][::7])), 0)
    directions = np.stack([x * y, x * z, y * z, (x * x - y * y) / 2, (x * x + y * y - 2 * z * z) / 12**0.5])
    # Thick slices give every edge the same slant, which says nothing of their place.
    directions -= directions.sum(axis=(1, 2, 3), keepdims=True) / np.float32(known.sum())
    return directions * known


def spectrum(directions: np.ndarray) -> np.ndarray:
    return fft.rfftn(directions, axes=(1, 2, 3))


def best_shift(ours: np.ndarray, theirs: np.ndarray, grid: Grid) -> tuple[float, np.ndarray]:
    """From two spectra: how well the best of all shifts by whole voxels matches, and that movement of `theirs`."""
    products, half = fft.irfftn((ours * theirs.conj()).sum(axis=0), grid.shape), np.array(grid.shape) // 2
    peak = (np.unravel_index(products.argmax(), grid.shape) + half) % grid.shape - half
    return products.max(), from_matvec(np.eye(3), grid.affine[:3, :3] @ peak)


class _Edges(NamedTuple):
    values: np.ndarray
    directions: np.ndarray
    rim: np.ndarray
    """Beside an empty background."""
    near_rim: np.ndarray

    @classmethod
    def of(cls, scan: Volume, grid: Grid) -> "_Edges":
        values = sampled(scan, grid)
        rim = ndimage.binary_dilation(values == np.fmin.reduce(values, axis=None), iterations=2)
        return cls(values, edge_directions(values), rim.ravel(), ndimage.binary_dilation(rim).ravel())


class EdgeMatch(NamedTuple):
    agreement: float
    """The correlation of the edges' directions: 0 for unrelated scans, and 0.3 to 0.7 for two sequences in line."""
    correction: np.ndarray
    """The movement that would improve it most, by one Gauss-Newton step. It holds for up to a voxel or two."""
    one_outline: bool
    """Whether both have the same empty background, and were compared well inside it."""
    edges: _Edges


@dataclass(frozen=True)
class Template:
    """The reference on a grid of cubic voxels, ready to be compared with other scans."""

    scan: Volume
    grid: Grid

    @classmethod
    def around(cls, scan: Volume, center: np.ndarray, voxel_mm: float, side: int) -> "Template":
        return cls(scan, Grid.around(center, scan.axes, [voxel_mm] * 3, [side] * 3))

    @cached_property
    def _edges(self) -> _Edges:
        return _Edges.of(self.scan, self.grid)

    @cached_property
    def _sensitivity(self) -> np.ndarray:
        """How its edges change with a shift along each axis and a turn about each, in voxels and radians."""
        along = _differences(self._edges.directions) / 2
        x, y, z = (np.float32(steps - steps.mean()) for steps in np.ogrid[tuple(map(slice, self.grid.shape))])
        about = [y * along[2] - z * along[1], z * along[0] - x * along[2], x * along[1] - y * along[0]]
        return np.concatenate([along, about]).reshape(6, 5, -1)

    def shift_within_outline(self, match: EdgeMatch) -> np.ndarray:
        """The best of all shifts of the scan that was compared."""
        both = self._edges, match.edges
        ours, theirs = (spectrum(one.directions * ~one.near_rim.reshape(self.grid.shape)) for one in both)
        return best_shift(ours, theirs, self.grid)[1]

    def strongest_within_outline(self, *matches: EdgeMatch) -> np.ndarray:
        """For each, an agreement from 0 to 1 in which a few strong edges, such as a lesion's, outweigh faint ones."""
        scans = [self._edges, *(match.edges for match in matches)]
        inside = ~np.any([one.near_rim for one in scans], axis=0)
        slopes = np.nan_to_num([_differences(one.values).reshape(3, -1)[:, inside] for one in scans]).astype(float)
        sizes = np.linalg.norm(np.square(slopes).sum(axis=1), axis=1)
        return np.square((slopes[0] * slopes[1:]).sum(axis=1)).sum(axis=1) / np.maximum(sizes[0] * sizes[1:], 1e-300)

    def compare(self, scan: Volume, one_outline: bool | None = None) -> EdgeMatch:
        """Scans that were stripped with one mask share its outline however their brains lie, so it does not count.

        That cannot be seen once `scan` has been moved, so a caller that knows passes `one_outline` on.
        """
        one, other = self._edges, _Edges.of(scan, self.grid)
        ours, theirs = one.directions.reshape(5, -1), other.directions.reshape(5, -1)
        # Where only one scan ends, as a slab does, that edge is no part of the anatomy.
        shared = (ours[4] != 0) & (theirs[4] != 0) & ~(one.rim & ~other.near_rim) & ~(other.rim & ~one.near_rim)
        inside = shared & ~(one.near_rim | other.near_rim)
        if one_outline is None:
            alike = np.count_nonzero(one.rim ^ other.rim) < 0.01 * np.count_nonzero(one.rim)
            one_outline = bool(alike and np.count_nonzero(inside) >= _FEWEST_INSIDE)
        shared = inside if one_outline else shared
        weights = shared * np.where(one.rim | other.rim, np.float32(_RIM_WEIGHT), np.float32(1))
        ours, theirs = (ours * weights).ravel(), (theirs * weights).ravel()
        product = float(ours @ theirs)
        if shared.sum() < _FEWEST_VOXELS or product <= 0:
            return EdgeMatch(0.0, STILL, one_outline, other)
        sensitivity = (self._sensitivity * weights).reshape(6, -1)
        residual = theirs * (ours @ ours / product) - ours
        step = np.linalg.lstsq((sensitivity @ sensitivity.T).astype(float), sensitivity @ residual, rcond=1e-7)[0]
        axes = self.grid.affine[:3, :3]
        turn = axes @ step[3:] / np.cbrt(np.linalg.det(axes))
        agreement = product / float(np.sqrt((ours @ ours) * (theirs @ theirs)))
        return EdgeMatch(agreement, rigid(self.grid.center, turn, axes @ step[:3]), one_outline, other)
