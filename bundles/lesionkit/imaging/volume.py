"""Voxels and grids in physical space. Positions are RAS, in mm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from lesionkit.errors import UserError
from nibabel import orientations
from nibabel.affines import apply_affine, voxel_sizes

MAX_VOXELS = 2**30
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_SAMPLES_AN_AXIS = 24


def position_text(point: np.ndarray) -> str:
    return "RAS ({:.0f}, {:.0f}, {:.0f})".format(*point)


def require_readable_size(name: object, shape: Sequence[int]) -> None:
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise UserError(f"{name} claims the shape {tuple(shape)}, which is over the limit of 2^30 voxels")


class Uids(NamedTuple):
    """Where DICOM says that an image belongs. A blank is not stated. An outline has the series that it was drawn on."""

    study: str = ""
    frame_of_reference: str = ""
    series: str = ""

    def has_series_of(self, other: "Uids") -> bool:
        return bool(self.series) and self.series == other.series

    def drawn_on(self, named: Sequence[str], scans: Sequence["Uids"]) -> "Uids":
        """Those of an outline that names these series. Of several, the first of `scans` counts."""
        return self._replace(series=next((scan.series for scan in scans if scan.series in named), ""))


NO_UIDS = Uids()


@dataclass(frozen=True)
class Grid:
    affine: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def around(cls, center: np.ndarray, axes: np.ndarray, spacing: Sequence[float], shape: Sequence[int]) -> "Grid":
        affine = np.eye(4)
        affine[:3, :3] = axes * np.asarray(spacing)
        affine[:3, 3] = center - affine[:3, :3] @ ((np.asarray(shape) - 1) / 2)
        return cls(affine, tuple(shape))

    @property
    def center(self) -> np.ndarray:
        return apply_affine(self.affine, (np.asarray(self.shape) - 1) / 2)

    @property
    def corners(self) -> np.ndarray:
        return apply_affine(self.affine, list(product(*((0, side - 1) for side in self.shape))))

    @property
    def voxel_ml(self) -> float:
        return float(abs(np.linalg.det(self.affine)) / 1000)

    @property
    def volume_ml(self) -> float:
        return self.voxel_ml * math.prod(self.shape)

    def indices(self, points: np.ndarray) -> np.ndarray:
        return apply_affine(np.linalg.inv(self.affine), points)

    def contains(self, points: np.ndarray) -> np.ndarray:
        indices = self.indices(points)
        return ((indices >= -0.501) & (indices <= np.asarray(self.shape) - 0.499)).all(axis=-1)

    def on_lattice_of(self, other: "Grid") -> bool:
        """Whether its voxels are voxels of `other`, or would be if that were larger, in any order of the axes."""
        steps = np.linalg.inv(other.affine[:3, :3]) @ self.affine[:3, :3]
        corners = other.indices(self.corners)
        return bool(
            np.abs(np.rint(steps)).sum() == 3
            and np.abs(steps - np.rint(steps)).max() < 0.02
            and np.abs(corners - np.rint(corners)).max() < 0.1
        )

    def part(self, start: Sequence[float] | np.ndarray, shape: Sequence[int]) -> "Grid":
        affine = self.affine.copy()
        affine[:3, 3] = apply_affine(self.affine, start)
        return Grid(affine, tuple(shape))

    def coarsened(self, shape: Sequence[int]) -> "Grid":
        """The same box, in fewer, larger voxels."""
        return Grid.around(self.center, self.affine[:3, :3], (np.asarray(self.shape) / shape).tolist(), shape)

    def middle(self, shape: Sequence[int]) -> "Grid":
        return self.part((np.asarray(self.shape) - shape) // 2, shape)


@dataclass(frozen=True)
class Volume:
    """A scan or mask in its stored type. `notes` are warnings from reading it."""

    data: np.ndarray
    affine: np.ndarray
    name: str = ""
    notes: tuple[str, ...] = ()
    oriented: bool = True
    """False if the file gives only the size of its voxels, so that the rest of `affine` is a convention."""
    uids: Uids = NO_UIDS

    def __post_init__(self) -> None:
        if not np.isfinite(self.affine).all() or abs(np.linalg.det(self.affine)) < 1e-7:
            raise UserError(f"{self.name} has no usable geometry: its voxels have no size, or are not in mm")

    @property
    def grid(self) -> Grid:
        return Grid(self.affine, self.data.shape[:3])

    @property
    def spacing(self) -> np.ndarray:
        return voxel_sizes(self.affine)

    @property
    def axes(self) -> np.ndarray:
        """The perpendicular unit axes nearest to its own, as columns."""
        left, _, right = np.linalg.svd(self.affine[:3, :3] / self.spacing)
        return left @ right

    @property
    def filled_ml(self) -> float:
        """The volume of the voxels that are not 0."""
        return float(np.count_nonzero(self.data) * abs(np.linalg.det(self.affine)) / 1000)

    def canonical(self) -> "Volume":
        """A view with its axes in nearest-RAS order, so that how it was stored no longer matters."""
        turn = orientations.io_orientation(self.affine)
        affine = self.affine @ orientations.inv_ornt_aff(turn, self.data.shape[:3])
        return replace(self, data=orientations.apply_orientation(self.data, turn), affine=affine)

    def thinned(self) -> "Volume":
        """An even sample of its voxels in float32, for checks that must cost little."""
        steps = [max(1, side // _SAMPLES_AN_AXIS) for side in self.data.shape]
        data = self.data[:: steps[0], :: steps[1], :: steps[2]].astype(np.float32)
        return Volume(data, self.affine @ np.diag([*steps, 1]))

    def window(self, grid: Grid, margin: int = 0) -> "Volume":
        """A view of the voxels that cover `grid`. It is empty if they do not meet."""
        corners = self.grid.indices(grid.corners).round(3)
        start = np.clip(np.floor(corners.min(axis=0)) - margin, 0, self.data.shape).astype(int)
        stop = np.clip(np.ceil(corners.max(axis=0)) + margin + 1, 0, self.data.shape).astype(int)
        data = self.data[tuple(map(slice, start, stop))]
        return replace(self, data=data, affine=self.grid.part(start, data.shape).affine)

    def at(self, points: np.ndarray, outside: float = 0) -> np.ndarray:
        """The value of the voxel nearest to each point."""
        indices = np.rint(self.grid.indices(points)).astype(int)
        nearest = np.clip(indices, 0, np.asarray(self.data.shape) - 1)
        return np.where((nearest == indices).all(axis=-1), self.data[tuple(np.moveaxis(nearest, -1, 0))], outside)
