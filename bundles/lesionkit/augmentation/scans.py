"""Perturbing the scans themselves, for a model that measures them before it crops them."""

import shutil
import weakref
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lesionkit.augmentation.perturbations import Perturbation
from lesionkit.imaging.cache_folder import scratch_path
from lesionkit.imaging.dataset import CropDataset
from lesionkit.imaging.features.both import BothCropsd
from lesionkit.imaging.features.crop import CropForFeaturesd
from lesionkit.imaging.loading import as_tensor, as_volume
from lesionkit.imaging.prepare.step import Prepared
from lesionkit.imaging.volume import Grid
from monai.transforms import Compose, Transform

_AROUND_MM, _LEAST_MM = 50.0, 96.0


class PerturbScansd(Transform):
    """Round the lesion, each scan is scaled to [0, 1] as a crop would be, perturbed, and scaled back."""

    def __init__(self, keys: tuple[str, ...], perturbation: Perturbation) -> None:
        self.keys, self.perturbation = keys, perturbation

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        lesion, result = data["scene"].lesion, dict(data)
        for key in (key for key in self.keys if data.get(key) is not None):
            scan = as_volume(data[key], key).canonical()
            scan = replace(scan, data=np.nan_to_num(scan.data.astype(np.float32)))
            side = max(1.2 * lesion.extent(scan.axes) + _AROUND_MM, _LEAST_MM)
            part = scan.window(Grid.around(lesion.center, scan.axes, [side] * 3, [2] * 3)).data
            low, high = np.percentile(part, [0.1, 99.9]).tolist()
            scaled = torch.from_numpy(np.ascontiguousarray((part - low) / max(high - low, 1e-12))).clamp(0, 1)
            changed = replace(self.perturbation, voxel_mm=float(scan.spacing[0]))(scaled[None, None])
            part[:] = changed[0, 0].numpy() * (high - low) + low
            result[key] = as_tensor(scan)
        return result


def measures_scans(dataset: CropDataset) -> bool:
    return any(isinstance(step, CropForFeaturesd | BothCropsd) for step in dataset.cache.transforms)


def with_perturbed_scans(dataset: CropDataset, perturbation: Perturbation) -> CropDataset:
    """The scans are perturbed once they are in line, so that only the model is tested."""
    steps = list(dataset.transform.transforms)
    place, prepared = next((place, step) for place, step in enumerate(steps) if isinstance(step, Prepared))
    steps.insert(place + 1, PerturbScansd(tuple(prepared.keys), perturbation))
    result = dataset.through(Compose(steps), scratch_path(dataset.cache.folder))
    weakref.finalize(result.cache, shutil.rmtree, result.cache.folder, ignore_errors=True)
    return result
