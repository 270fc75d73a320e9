"""The input of a model that `auto` has combined."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from lesionkit.imaging.features.crop import CropForFeaturesd
from lesionkit.imaging.finishing import FinishingTransform, middle
from lesionkit.imaging.volume import Grid
from lesionkit.networks.combined import both_in_one
from lesionkit.networks.feature_input import SHAPE
from monai.data import MetaTensor
from monai.transforms import Transform


def margin_for(box: Sequence[int]) -> int:
    """The slices that the features' input takes beside a crop of this size, or of a larger one."""
    return 2 * math.ceil(math.prod(SHAPE) / (box[0] * box[1]) / 2)


class BothCropsd(Transform):
    """`network` is the steps of a network's preprocessing that follow the loading. The facts are of its crop."""

    def __init__(self, network: Sequence[Transform], features: CropForFeaturesd, margin: int) -> None:
        self.network, self.features, self.margin = list(network), features, margin

    def __call__(self, loaded: Mapping[str, Any]) -> dict[str, Any]:
        data = picture = dict(loaded)
        for step in self.network:
            data = step(data)
            picture = picture if isinstance(step, FinishingTransform) else data
        crop = Grid(data["image"].affine.numpy(), data["image"].shape[1:])
        finished, shown, features = (one["image"].as_tensor().float() for one in (data, picture, self.features(loaded)))
        image = both_in_one(finished, middle(shown, crop.shape), features, self.margin)
        grid = crop.part((0, 0, (crop.shape[2] - image.shape[3]) // 2), image.shape[1:])
        return data | {"image": MetaTensor(image, affine=torch.from_numpy(grid.affine))}
