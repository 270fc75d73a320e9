"""The prostate crop: the sequences on one lesion-centred grid, in the first one's slice plane."""

import math
from collections.abc import Mapping, Sequence

from lesionkit.imaging.crop import CropLesiond, Placement
from lesionkit.imaging.lesion import Lesion
from lesionkit.imaging.volume import Grid, Volume


class CropProstateLesiond(CropLesiond):
    """It samples a patch √2 wider than `shape`, so that rotation brings in tissue. `KeepMiddled` cuts that down."""

    order = 3

    def __init__(
        self,
        keys: Sequence[str],
        shape: Sequence[int] = (128, 128, 12),
        spacing: Sequence[float] = (0.5, 0.5, 1.5),
        percentiles: Sequence[float] = (0.1, 99.9),
        optional: Sequence[str] = (),
        fixed_ranges: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        super().__init__(keys, percentiles, optional, fixed_ranges)
        self.shape, self.spacing = tuple(shape), tuple(map(float, spacing))

    @property
    def boxes(self) -> list[tuple[int, ...]]:
        return [self.shape]

    def place(self, volumes: Mapping[str, Volume], lesion: Lesion, extent: float) -> Placement:
        reference = next(iter(volumes.values()))
        wider = [side + 2 * math.ceil(side * (math.sqrt(2) - 1) / 2) for side in self.shape[:2]]
        patch = Grid.around(lesion.center, reference.axes, self.spacing, (*wider, self.shape[2]))
        notes = []
        if reference.spacing[:2].max() > 2 * reference.spacing[2]:
            notes.append(f"{next(iter(volumes))} is sagittal or coronal, but the method expects axial slices")
        if extent > (width := self.shape[0] * self.spacing[0]):
            notes.append(f"the lesion ({extent:.0f} mm) is wider than the crop ({width:.0f} mm)")
        return Placement(patch.middle(self.shape), patch, notes=notes)
