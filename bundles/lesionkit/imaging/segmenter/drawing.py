"""From a case's sequences to a label map on its first sequence's grid."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
from lesionkit.errors import UserError
from lesionkit.files import digest, sha256
from lesionkit.imaging.loading import LoadImagesd, as_volume
from lesionkit.imaging.prepare.step import Prepared
from lesionkit.imaging.resample import interpolate, resample
from lesionkit.imaging.segmenter.bundle import SegmentationBundle, bundle_files
from lesionkit.imaging.segmenter.description import describe
from lesionkit.imaging.volume import Grid, Volume, require_readable_size
from monai.data import MetaTensor

NOTHING_FOUND = "the segmenter found no lesion"


class Segmenter:
    """`sequences` are the classifier's. The bundle in `folder` may take others too."""

    def __init__(self, folder: Path, sequences: Sequence[str], device: torch.device, prepare: str = "auto") -> None:
        self.folder, self.device, self.prepare = folder, device, prepare
        self.description = describe(folder)
        self.files = (*bundle_files(folder), folder / "configs" / "metadata.json")
        self.own_sequences = tuple(name for name in self.description.sequences if name not in sequences)
        self.sequences = (*sequences, *self.own_sequences)
        self._bundle: SegmentationBundle | None = None
        self._one_at_a_time = Lock()

    @cached_property
    def version(self) -> str:
        return digest([self.prepare, *map(sha256, self.files)])

    def load(self) -> SegmentationBundle:
        self._bundle = self._bundle or SegmentationBundle(self.folder, self.device)
        return self._bundle

    def needed(self, present: Collection[str]) -> list[str]:
        """The sequence to draw on, and then the others that the bundle takes."""
        channels = self.description.sequences
        if missing := [name for name in channels if name not in present]:
            raise UserError(
                f"there is no mask, and no {', '.join(missing)} to draw one from: the segmenter takes "
                f"{', '.join(channels)}, by the names in the channel_def of its configs/metadata.json"
            )
        return list(dict.fromkeys([next(name for name in self.sequences if name in present), *channels]))

    def draw(self, case: Mapping[str, Any]) -> Volume:
        """It is empty if no lesion was found."""
        keys = self.needed([name for name, value in case.items() if value is not None])
        data = LoadImagesd(keys)({key: case[key] for key in keys})
        if unplaced := next((key for key in keys if not as_volume(data[key], key).oriented), None):
            raise UserError(f"{unplaced} does not state its orientation, so the segmenter cannot draw on it")
        scan = as_volume(data[keys[0]], keys[0])  # With no lesion to go by, `Prepared` brings the others to it.
        data = Prepared(keys, self.prepare, skull=False, brain=self.description.of_brain)(data)
        scans = {key: as_volume(data[key], key) for key in keys}
        with self._one_at_a_time:  # A whole head takes gigabytes.
            bundle = self.load()
            grid = _covering(scan, None if bundle.resamples else self.description.voxel_mm)
            channels = [resample(scans[key].canonical(), grid, 1)[0] for key in self.description.sequences]
            stack = torch.from_numpy(np.nan_to_num(np.stack(channels)))
            output = bundle(MetaTensor(stack, torch.from_numpy(grid.affine), {"original_channel_dim": 0}))
        found = Volume(self._labels(output.as_tensor().float().cpu().numpy()), output.affine.double().numpy())
        labels = np.nan_to_num(interpolate(found, scan.grid, order=0)[0])
        return Volume(labels.round().astype(np.uint8), scan.affine, "that the segmenter drew")

    def _labels(self, output: np.ndarray) -> np.ndarray:
        """A label map stays as the bundle numbers it, so that `mask_value` works. Channels become one label."""
        says = self.description
        if len(output) == 1 and (output == output.round()).all():
            if says.marks_lesions_alone:
                return output[0]
            if says.has_background:
                return output[0] * np.isin(output[0], says.lesion_channels)
        elif len(output) == len(says.outputs):
            if says.has_background:
                return np.isin(output.argmax(axis=0), says.lesion_channels)
            are_logits = output.min() < 0 or output.max() > 1
            return np.logical_or.reduce(output[says.lesion_channels] > (0 if are_logits else 0.5))
        raise UserError(
            f"the segmenter's postprocessing gives {len(output)} channel(s), "
            f"in which the lesion cannot be told by its channel_def ({', '.join(says.outputs)})"
        )


def _covering(scan: Volume, voxel_mm: Sequence[float] | None) -> Grid:
    """The scan's box with its axes in LPS order, as BraTS and DICOM store theirs: a bundle may not turn it itself."""
    scan = scan.canonical()
    spacing = np.asarray(voxel_mm or scan.spacing)
    shape = np.maximum(np.rint(scan.spacing * scan.data.shape / spacing), 1).astype(int).tolist()
    require_readable_size(f"{scan.name}, at the segmenter's voxel size,", shape)
    return Grid.around(scan.grid.center, scan.axes * [-1, -1, 1], spacing.tolist(), shape)
