"""Filling the contours of one slice. Positions are in pixels, and a pixel whose centre is on a contour is inside."""

from collections.abc import Sequence
from itertools import product

import numpy as np

_ON_CONTOUR = 0.02  # Files round their positions.
_HOLE = 0.9  # The least share of a hole that lies in what was filled before.


def filled(contours: Sequence[np.ndarray], shape: tuple[int, ...], exclusive: bool = False) -> np.ndarray:
    """A contour within another is a hole, and one within a hole is an island. Others add up, unless `exclusive`."""
    result, seen = np.zeros(shape, bool), set()
    for box, closed, interior in sorted(map(_pixels, contours), key=lambda drawn: -np.count_nonzero(drawn[1])):
        if (key := (box[0].start, box[1].start, closed.tobytes())) in seen and not exclusive:
            continue  # The same contour twice is no hole in itself.
        seen.add(key)
        before = result[box].copy()
        is_hole = closed.any() and before[closed].mean() >= _HOLE
        result[box] = (before | closed) & ~(interior & before) if is_hole or exclusive else before | closed
    return result


def _pixels(contour: np.ndarray) -> tuple[tuple[slice, ...], np.ndarray, np.ndarray]:
    """Its box, and in that the pixels within it, with and without those that it runs through."""
    start, stop = np.floor(contour.min(axis=0)).astype(int), np.ceil(contour.max(axis=0)).astype(int) + 1
    points, shape = contour - start, tuple(stop - start)
    shifts = product((-_ON_CONTOUR, _ON_CONTOUR), (-1.1 * _ON_CONTOUR, 1.1 * _ON_CONTOUR))
    tries = np.array([_even_odd(points + shift, shape) for shift in shifts])
    closed = np.logical_or.reduce(tries)
    on_centres = points[(np.abs(points - np.rint(points)) <= _ON_CONTOUR).all(axis=1)]
    closed[tuple(np.rint(on_centres).astype(int).T)] = True
    return tuple(map(slice, start, stop)), closed, np.logical_and.reduce(tries)


def _even_odd(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Along each line of pixels, every edge that crosses it turns the rest of the line inside out."""
    ends = np.roll(points, -1, axis=0)
    first, last = (np.ceil(bound(points[:, 0], ends[:, 0])).astype(int) for bound in (np.minimum, np.maximum))
    counts = last - first
    edges = np.repeat(np.arange(len(points)), counts)
    lines = np.arange(len(edges)) - np.repeat(np.cumsum(counts) - counts - first, counts)
    run = (ends - points)[edges]
    crossings = points[edges, 1] + (lines - points[edges, 0]) * run[:, 1] / run[:, 0]
    turns = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(turns, (lines, np.ceil(crossings).astype(int)), True)
    return np.logical_xor.accumulate(turns, axis=1)[:, :-1]
