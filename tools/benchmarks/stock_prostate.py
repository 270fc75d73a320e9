"""The prostate pipeline from stock MONAI transforms, and its networks in plain PyTorch."""

import time
from collections.abc import Mapping
from typing import Any
from unittest import mock

import numpy as np
import torch
from lesionkit.bundle_folders import STAGE1, STAGE2, bundle_folder, make_importable
from lesionkit.imaging.points import given_point
from lesionkit.networks.hybrid_blocks import NormAct, fold, unfold
from monai import transforms as mt
from nibabel.affines import apply_affine
from torch import Tensor, nn

_KEYS = ("t2", "adc")
_READ = mt.Compose([mt.LoadImaged(_KEYS, ensure_channel_first=True), mt.Orientationd(_KEYS, "RAS", labels=None)])
_SCALE = mt.ScaleIntensityRangePercentiles(0.1, 99.9, 0, 1, clip=True, channel_wise=True)


def prepare(inputs: Mapping[str, str], crop_first: bool) -> Tensor:
    """The usual order resamples the whole T2. With `crop_first`, it resamples only the part that it needs."""
    data: Any = _READ(dict(inputs))

    def around(image: Any, size: Any) -> Any:
        center = apply_affine(np.linalg.inv(image.affine), given_point(inputs)).round().astype(int)
        return mt.SpatialCrop(center, size)(image)

    t2 = (
        around(data["t2"], np.ceil(np.array([96, 96, 30]) / np.array(data["t2"].pixdim)).astype(int))
        if crop_first
        else data["t2"]
    )
    t2 = around(mt.Spacing((0.5, 0.5, 1.5), mode=3)(t2), (182, 182, 12))
    return _SCALE(torch.cat([t2, mt.ResampleToMatch(mode=3)(data["adc"], t2)]))  # type: ignore[return-value]


def _stock_norm(self: NormAct, planes: Tensor) -> Tensor:
    volume = nn.functional.group_norm(unfold(planes, self.slices), self.groups, self.weight, self.bias)
    return fold(nn.functional.leaky_relu(volume, self.slope))


def training_rate(bundle: str, device: str, steps: int, batch: int = 8) -> float:
    """Lesions a second with torch's GroupNorm and fused attention, on unaugmented random tensors.

    As in MONAI's own trainer, only a GPU gets mixed precision.
    """
    for name in (STAGE1, STAGE2):
        make_importable(bundle_folder(name))
    from scripts.code_transformer import CodeTransformer
    from scripts.paired_vqvae import PairedVqVae, VqVaeLoss

    network: Any = (PairedVqVae() if bundle == STAGE1 else CodeTransformer()).to(device)
    optimizer = torch.optim.AdamW([one for one in network.parameters() if one.requires_grad], 1e-4, fused=True)
    image, labels = torch.rand(batch, 2, 128, 128, 12, device=device), torch.arange(batch, device=device) % 3
    clock, warm_up = [], 2 if image.is_cuda else 1
    with mock.patch.object(NormAct, "forward", _stock_norm):
        for _ in range(warm_up + steps):
            with torch.autocast(image.device.type, torch.bfloat16, enabled=image.is_cuda):
                if bundle == STAGE1:
                    loss = VqVaeLoss()(network.with_codes(image), image)
                else:
                    loss = nn.functional.cross_entropy(network(image), labels)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            loss.item()
            clock.append(time.perf_counter())
    return batch * steps / (clock[-1] - clock[warm_up - 1])
