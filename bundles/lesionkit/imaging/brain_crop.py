"""VariViT's crop: a cube round the tumour, whose side follows the tumour's size."""

from collections.abc import Mapping, Sequence

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.crop import CropLesiond, Placement
from lesionkit.imaging.lesion import Lesion
from lesionkit.imaging.volume import Grid, Volume


class CropBrainLesiond(CropLesiond):
    """`sizes` and `thresholds` are in mm. A tumour under `min_extent_mm` is cropped, but flagged as out of range.

    A point tells no size, and gets the largest crop. So does every mask, unless `from_masks`.
    """

    brain = True

    def __init__(
        self,
        keys: Sequence[str],
        sizes: Sequence[int] = (64, 80, 96),
        thresholds: Sequence[float] = (67, 87),
        voxel_mm: float = 1.0,
        percentiles: Sequence[float] = (0.1, 99.9),
        min_extent_mm: float = 0.0,
        optional: Sequence[str] = (),
        fixed_ranges: Mapping[str, Sequence[float]] | None = None,
        from_masks: bool = True,
    ) -> None:
        super().__init__(keys, percentiles, optional, fixed_ranges)
        self.from_masks = from_masks
        if len(thresholds) != len(sizes) - 1 or sorted(sizes) != list(sizes) or sorted(thresholds) != list(thresholds):
            raise UserError(f"crop_sizes {sizes} and size_thresholds {thresholds} must rise, with one threshold fewer.")
        self.sizes, self.thresholds = tuple(sizes), tuple(thresholds)
        self.voxel_mm, self.min_extent_mm = float(voxel_mm), float(min_extent_mm)

    @property
    def boxes(self) -> list[tuple[int, ...]]:
        return [(round(size / self.voxel_mm),) * 3 for size in self.sizes]

    def size_for(self, extent: float) -> int:
        """Under 67 mm gives 64, 67 to 87 gives 80, and over 87 gives 96: the middle bins own both their ends."""
        passed = [extent >= limit if index == 0 else extent > limit for index, limit in enumerate(self.thresholds)]
        return self.sizes[sum(passed)]

    def place(self, volumes: Mapping[str, Volume], lesion: Lesion, extent: float) -> Placement:
        reference = next(iter(volumes.values()))
        size = self.size_for(extent) if lesion.mask and self.from_masks else self.sizes[-1]
        grid = Grid.around(lesion.center, reference.axes, [self.voxel_mm] * 3, [round(size / self.voxel_mm)] * 3)
        # Move by under half a voxel onto the scan's own voxels, so that they need no interpolation.
        start = reference.grid.indices(grid.affine[:3, 3])
        shift = np.where(np.isclose(reference.spacing, self.voxel_mm, atol=1e-3), np.floor(start + 0.501) - start, 0)
        grid = grid.part(shift, grid.shape)
        notes = out_of_range(extent, self.min_extent_mm) if lesion.mask else []
        if extent > self.sizes[-1]:
            notes.append(f"the tumour ({extent:.0f} mm) is wider than the largest crop ({self.sizes[-1]} mm)")
        return Placement(grid, grid, size, notes)


def out_of_range(extent: float, least: float) -> list[str]:
    return (
        [f"out of range: the lesion ({extent:.0f} mm) is under the {least:g} mm trained on"] if extent < least else []
    )
