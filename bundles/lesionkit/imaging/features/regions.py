"""The parts of a lesion and of its surroundings, on a grid whose size does not grow with the lesion's."""

from dataclasses import dataclass

import numpy as np
from lesionkit.imaging.features.sampling import Box, lesion_on
from lesionkit.imaging.lesion import Lesion
from lesionkit.imaging.volume import Grid
from scipy import ndimage

_MARGIN_MM = 4.0
SURROUNDINGS_MM = (2.0, 12.0)
_FINEST_MM = 1.0
_MOST_PIXELS, _USUAL_SLICES = 80, 18
_TIE_MM = 1e-3  # Many positions lie at exactly the same distance, and rounding must not part them.


@dataclass(frozen=True)
class Regions:
    grid: Grid
    spacing: np.ndarray
    depth: np.ndarray
    """How far inside the lesion each position is, in mm."""
    lesion: np.ndarray
    center: np.ndarray
    """The deepest eighth of the lesion."""
    core: np.ndarray
    """The deeper half."""
    rim: np.ndarray
    margin: np.ndarray
    """Just outside the lesion."""
    surroundings: np.ndarray


def find_regions(box: Box, lesion: Lesion) -> Regions:
    near, far = SURROUNDINGS_MM
    sides = box.sides + 2 * far
    pixel = max(_FINEST_MM, sides[:2].max() / _MOST_PIXELS)
    spacing = np.array([pixel, pixel, box.whole_slices(max(_FINEST_MM, sides[2] / _USUAL_SLICES))])
    shape = 2 * np.ceil(sides / spacing / 2 - 1e-3).astype(int) + 1
    grid = Grid.around(box.on_a_slice(box.center), box.scan.axes, spacing.tolist(), shape.tolist())
    inside = lesion_on(grid, lesion)
    (bounds,) = ndimage.find_objects(inside.astype(np.uint8))
    depth = np.zeros(grid.shape)
    depth[bounds] = ndimage.distance_transform_edt(np.pad(inside[bounds], 1), spacing)[1:-1, 1:-1, 1:-1]
    away = ndimage.distance_transform_edt(~inside, spacing) - _TIE_MM
    core, center = (inside & (depth >= least - _TIE_MM) for least in np.quantile(depth[inside], [1 / 2, 7 / 8]))
    rim = inside & (~core | (depth <= depth[inside].min() + _TIE_MM))  # A thin lesion is core and rim at once.
    margin, surroundings = ~inside & (away <= _MARGIN_MM), (away > near) & (away <= far)
    return Regions(grid, spacing, depth, inside, center, core, rim, margin, surroundings)
