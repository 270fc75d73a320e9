"""The brain pipeline as a careful MONAI user would write it, from stock transforms and the stock trainer."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from lesionkit.compute.batching import plan_epoch
from lesionkit.networks.varivit import VariViT
from lesionkit.parallel import worker_count
from monai import transforms as mt
from monai.data import DataLoader, Dataset, set_track_meta
from monai.engines import SupervisedTrainer
from scipy import ndimage

from tools.benchmarks.cohorts import BRAIN

_KEYS = (*BRAIN.sequences, "mask")
_READ = mt.Compose([mt.LoadImaged(_KEYS, ensure_channel_first=True), mt.Orientationd(_KEYS, "RAS", labels=None)])
_SCALE = mt.ScaleIntensityRangePercentiles(0.1, 99.9, 0, 1, clip=True, channel_wise=True)


def prepare(inputs: Mapping[str, str]) -> torch.Tensor:
    """Tuned: it labels only the mask's bounding box, crops before it scales, and resamples only where it must."""
    data: Any = _READ(dict(inputs))
    for key in _KEYS[1:]:
        if not np.allclose(data[key].affine, data["flair"].affine, atol=1e-3):
            data[key] = mt.ResampleToMatch(mode="nearest" if key == "mask" else "bilinear")(data[key], data["flair"])
    if not np.allclose(data["mask"].pixdim, 1):
        data = mt.Spacingd(_KEYS, (1, 1, 1), mode=["bilinear"] * 4 + ["nearest"])(data)
    start, stop = mt.generate_spatial_bounding_box(data["mask"])
    components, _ = ndimage.label(data["mask"][0].numpy()[tuple(map(slice, start, stop))] > 0, np.ones((3, 3, 3)))
    voxels = np.argwhere(components == np.bincount(components.ravel())[1:].argmax() + 1) + start
    extent = np.ptp(voxels, axis=0).max() + 1
    size = [64 if extent < 67 else 80 if extent <= 87 else 96] * 3
    crop = mt.SpatialCrop(voxels.mean(axis=0).round().astype(int), size)
    return mt.SpatialPad(size)(_SCALE(torch.cat([crop(data[key]) for key in BRAIN.sequences])))  # type: ignore[arg-type]


def training_rate(crops: Sequence[torch.Tensor], device: str, epochs: int) -> float:
    """Crops a second after the first epoch: crops in memory, same-size batches, a worker a core, and AMP on a GPU.

    MONAI's ViT takes one size only, so the network is ours, with its fused attention.
    """
    set_track_meta(False)
    augment = mt.Compose(
        [
            mt.RandAffined(
                "image", prob=1, rotate_range=[math.radians(10)] * 3, scale_range=[0.1] * 3, padding_mode="border"
            ),
            mt.RandGaussianNoised("image", prob=1, std=0.1),
            mt.RandAdjustContrastd("image", prob=1, gamma=(math.exp(-0.3), math.exp(0.3))),
            mt.RandGaussianSmoothd("image", (0.1, 2), (0.1, 2), (0.1, 2), prob=1),
            mt.RandFlipd("image", prob=0.5, spatial_axis=0),
            mt.RandFlipd("image", prob=0.5, spatial_axis=1),
            mt.NormalizeIntensityd("image"),
        ]
    )
    dataset = Dataset([{"image": crop.float(), "label": index % 2} for index, crop in enumerate(crops)], augment)
    plan = plan_epoch([crop.shape for crop in crops], 8, mixed=False, rng=np.random.default_rng(0))
    on_gpu = device != "cpu"
    # On the CPU, workers would only take cores from the network.
    loader = DataLoader(dataset, worker_count() if on_gpu else 0, batch_sampler=plan * epochs, pin_memory=on_gpu)
    network = VariViT().to(device)
    optimizer = torch.optim.AdamW(network.parameters(), 3.125e-5, weight_decay=0.05, fused=True)
    trainer = SupervisedTrainer(
        device, 1, loader, network, optimizer, torch.nn.CrossEntropyLoss(), amp=on_gpu, decollate=False
    )
    clock: list[float] = []
    trainer.add_event_handler(Events.ITERATION_COMPLETED(every=len(plan)), lambda: clock.append(time.perf_counter()))
    trainer.logger.setLevel("ERROR")
    trainer.run()
    set_track_meta(True)
    return len(crops) * (epochs - 1) / (clock[-1] - clock[0])
