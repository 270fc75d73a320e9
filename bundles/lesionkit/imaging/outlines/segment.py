"""One structure in a file that holds several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from lesionkit.imaging.masks import bounded
from lesionkit.imaging.volume import Volume, require_readable_size
from scipy import ndimage


@dataclass(frozen=True, eq=False)
class Segment:
    number: int
    name: str
    draw: Callable[[], Volume | None]
    """A file may hold a hundred organs, so each is drawn only if it is needed."""

    @cached_property
    def voxels(self) -> Volume | None:
        """True in the segment, cut to its box. None if it is empty."""
        drawn = self.draw()
        return bounded(drawn) if drawn is not None and drawn.data.any() else None


def joined(parts: Sequence[Volume]) -> Volume:
    """All of `parts` on the first one's lattice, with a rim of background, so that a box does not look inverted."""
    corners = parts[0].grid.indices(np.vstack([part.grid.corners for part in parts])).round().astype(int)
    grid = parts[0].grid.part(corners.min(axis=0) - 1, (np.ptp(corners, axis=0) + 3).tolist())
    require_readable_size(parts[0].name, grid.shape)
    data = np.zeros(grid.shape, np.uint8)
    for part in parts:
        to_part = np.linalg.inv(part.affine) @ grid.affine
        data |= ndimage.affine_transform(
            part.data.view(np.uint8), to_part, 0, grid.shape, order=0, mode="grid-constant"
        )
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    return replace(parts[0], data=data, affine=grid.affine, notes=notes)
