"""The crop of the `features` overlay: three axial slices that follow the lesion's size, and its measurements."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from lesionkit.errors import UserError
from lesionkit.imaging.brain_crop import out_of_range
from lesionkit.imaging.crop import CropLesiond, Placement
from lesionkit.imaging.features.measurements import measure_lesion
from lesionkit.imaging.features.sampling import DARK, Box, brightness_on, lesion_on
from lesionkit.imaging.lesion import Lesion
from lesionkit.imaging.volume import Grid, Volume
from lesionkit.networks.feature_input import SHAPE, SIDE, SLICES, feature_image
from monai.data import MetaTensor
from torch import Tensor

VIEW_WIDTH = 1.2  # Of the lesion's.
LEAST_VIEW_MM = 48.0
_SLICE_GAP = 0.25  # Of the lesion's height.
WHITE = 2.5  # Times the tissue's median. A high percentile would follow the scalp's fat, or the lesion itself.


class CropForFeaturesd(CropLesiond):
    """Its `image` is laid out as `feature_input.py` says. `brain` has it prepared as the brain crop is.

    A mask and a point give other measurements, so a model keeps to one. Unless `from_masks`, a mask gives its centre.
    """

    def __init__(
        self,
        keys: Sequence[str],
        from_masks: bool = True,
        percentiles: Sequence[float] = (0.1, 99.9),
        optional: Sequence[str] = (),
        fixed_ranges: Mapping[str, Sequence[float]] | None = None,
        brain: bool = False,
        min_extent_mm: float = 0.0,
    ) -> None:
        super().__init__(keys, percentiles, optional, fixed_ranges)
        self.from_masks, self.brain, self.min_extent_mm = from_masks, brain, float(min_extent_mm)

    def _as_trained(self, lesion: Lesion) -> Lesion:
        if self.from_masks and lesion.mask is None:
            raise UserError("this model was trained on masks, so a point is not enough. Give a mask, or a segmenter")
        return lesion if self.from_masks else Lesion(lesion.center)

    def place(self, volumes: Mapping[str, Volume], lesion: Lesion, extent: float) -> Placement:
        notes = out_of_range(extent, self.min_extent_mm) if lesion.mask else []
        box = Box.of(volumes, self._as_trained(lesion))
        pixel, up = max(VIEW_WIDTH * box.sides[:2].max(), LEAST_VIEW_MM) / SIDE, box.scan.axes[:, 2]
        center = box.on_a_slice(box.center + up * ((lesion.center - box.center) @ up))
        spacing = (pixel, pixel, box.whole_slices(_SLICE_GAP * box.sides[2]))
        grid = Grid.around(center, box.scan.axes, spacing, (SIDE, SIDE, SLICES))
        return Placement(grid, grid, notes=notes)

    def output(self, image: Tensor, grid: Grid, volumes: Mapping[str, Volume], lesion: Lesion) -> MetaTensor:
        slices, lesion = image.float(), self._as_trained(lesion)
        for key in volumes.keys() - self.fixed_ranges.keys():
            slices[self.keys.index(key)] = torch.from_numpy(_grey(brightness_on(grid, volumes[key])).copy())
        measured = measure_lesion({key: volumes.get(key) for key in self.keys}, lesion)
        whole = feature_image(slices, torch.from_numpy(lesion_on(grid, lesion).copy()), torch.from_numpy(measured))
        return MetaTensor(whole, affine=torch.from_numpy(grid.part((0, 0, -SLICES), SHAPE).affine))


def _grey(brightness: np.ndarray) -> np.ndarray:
    lit = brightness[brightness > 0]
    if not lit.size:
        return np.zeros_like(brightness)
    tissue = lit[lit > DARK * np.percentile(lit, 90)]
    return np.minimum(np.nan_to_num(brightness) / (WHITE * np.median(tissue)), 1)
