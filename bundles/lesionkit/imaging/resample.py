"""Sampling a volume onto another grid, through both affines."""

import numpy as np
from lesionkit.imaging.background import with_dark_background
from lesionkit.imaging.volume import Grid, Volume
from scipy import ndimage

_EXACT_VOXELS = 2e-3  # Headers are rounded, so grids that agree this well are the same grid.
_SPLINE_MARGIN = 6  # A cubic spline's reach has fallen to 4e-4 by this many voxels.
_RIM, _PADDING = 3, 12


def resample(volume: Volume, grid: Grid, order: int) -> tuple[np.ndarray, int]:
    """A scan's values on `grid` in float32, NaN outside it, and the number of non-finite voxels that were filled in.

    `order` is that of the B-spline: 1 is linear, 3 is cubic. Only the voxels near `grid` are touched.
    """
    window = volume.window(grid, _SPLINE_MARGIN if order > 1 else 0)
    return interpolate(with_dark_background(window, volume), grid, order)


def interpolate(window: Volume, grid: Grid, order: int) -> tuple[np.ndarray, int]:
    """The same for a map that is no scan, all of which is near `grid`."""
    if not window.data.size:
        return np.full(grid.shape, np.nan, np.float32), 0
    values, holes = _finite(window.data)
    to_source = np.linalg.inv(window.affine) @ grid.affine
    matrix, offset = to_source[:3, :3], to_source[:3, 3]
    if order > 1:
        values = _without_spikes(values)
    if (np.abs(matrix - np.diag(matrix.diagonal())) @ grid.shape).max() < _EXACT_VOXELS:
        result = _along_axes(values, matrix.diagonal(), offset, grid.shape, order)
    else:
        spline, start = (_coefficients(values, order), offset + _RIM) if order > 1 else (values, offset)
        result = ndimage.affine_transform(spline, matrix, start, grid.shape, None, order, "nearest", prefilter=False)
        steps = np.ogrid[tuple(map(slice, grid.shape))]
        for row, start, side in zip(matrix, offset, values.shape, strict=True):
            result[_outside(start + sum(weight * step for weight, step in zip(row, steps, strict=True)), side)] = np.nan
    if order > 1:
        np.clip(result, values.min(), values.max(), out=result)  # The spline undershoots at edges.
    return result, holes


def _coefficients(values: np.ndarray, order: int) -> np.ndarray:
    """scipy's prefilter, out to `_RIM` voxels beyond the edge, and several times faster as matrix products."""
    for side in values.shape:
        padded = np.pad(np.eye(side, dtype=np.float32), [(_PADDING, _PADDING), (0, 0)], mode="edge")
        weights = ndimage.spline_filter1d(padded, order, 0, np.float32, "nearest")[_PADDING - _RIM : _RIM - _PADDING]
        values = np.tensordot(values, _without_denormals(weights), (0, 1))
    return values


def _without_denormals(weights: np.ndarray) -> np.ndarray:
    """Processors multiply numbers next to 0 many times slower."""
    return np.where(np.abs(weights) < 1e-9, np.float32(0), weights)


def _outside(indices: np.ndarray, side: int) -> np.ndarray:
    return np.abs(indices - (side - 1) / 2) > side / 2 + _EXACT_VOXELS


def _finite(data: np.ndarray) -> tuple[np.ndarray, int]:
    values = data.astype(np.float32)
    if data.dtype.kind != "f" or (finite := np.isfinite(values)).all():
        return values, 0
    values[~finite] = values[finite].min() if finite.any() else 0
    return values, int((~finite).sum())


def _without_spikes(values: np.ndarray) -> np.ndarray:
    """Cap the few voxels far beyond all others, which the spline would spread too wide for percentiles to remove."""
    if values.size < 1000:
        return values
    flat = values.ravel(order="K")
    least, most = flat.min(), flat.max()
    for sample in (flat[::61], flat):  # The sample's range is narrower, and mostly settles that there is no spike.
        low, high = np.partition(sample, (7, -8))[[7, -8]]
        if low - (high - low) <= least and most <= high + (high - low):
            return values
    if high > low:
        values[values > high + (high - low)] = high
        values[values < low - (high - low)] = low
    return values


def _along_axes(
    values: np.ndarray, steps: np.ndarray, starts: np.ndarray, shape: tuple[int, ...], order: int
) -> np.ndarray:
    """For parallel grids: one small matrix product an axis, or a plain slice where the voxels coincide."""
    inside = []
    for axis, (step, start, count) in enumerate(zip(steps, starts, shape, strict=True)):
        side = values.shape[axis]
        indices = start + step * np.arange(count)
        kept = np.flatnonzero(~_outside(indices, side))
        if not len(kept):
            return np.full(shape, np.nan, np.float32)
        inside.append(slice(kept[0], kept[-1] + 1))
        indices = indices[kept]
        first = round(indices[0])
        if np.abs(indices - (first + np.arange(len(kept)))).max() < _EXACT_VOXELS:
            values = values[(slice(None),) * axis + (slice(first, first + len(kept)),)]
        else:
            identity = np.eye(side, dtype=np.float32)
            weights = ndimage.affine_transform(
                identity, np.diag([step, 1]), [indices[0], 0], (len(kept), side), order=order, mode="nearest"
            )
            values = np.moveaxis(np.tensordot(_without_denormals(weights), values, (1, axis)), 0, axis)
    if values.shape == shape:
        return values
    result = np.full_like(values, np.nan, shape=shape)
    result[tuple(inside)] = values
    return result
