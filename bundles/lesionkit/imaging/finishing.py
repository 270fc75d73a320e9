"""The last steps of preprocessing. They are not cached, because in training they follow the augmentation."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from lesionkit.imaging.volume import Grid
from monai.data import MetaTensor
from monai.transforms import Transform
from torch import Tensor


class FinishingTransform(Transform):
    """A dictionary transform of `image` that can also run on a whole batch, on any device."""

    def batch(self, images: Tensor) -> Tensor:
        raise NotImplementedError

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image = data["image"]
        result = self.batch(image.as_tensor().float()[None])[0]
        grid = Grid(image.affine.numpy(), image.shape[1:]).middle(result.shape[1:])
        return {**data, "image": MetaTensor(result, affine=torch.from_numpy(grid.affine))}


class ZScored(FinishingTransform):
    """Give the crop as a whole a mean of 0 and an SD of 1. An empty channel stays 0, and does not count."""

    capturable = True

    def batch(self, images: Tensor) -> Tensor:
        # Summing plane by plane is exact enough in float32, and several times faster than `std_mean` on the CPU.
        planes = images.flatten(3)
        means = planes.mean(dim=3, dtype=torch.float32).mean(dim=2)
        squares = torch.linalg.vector_norm(planes, dim=3, dtype=torch.float32).square().mean(dim=2) / planes.shape[3]
        present = squares > 0
        mean, square = (
            one.sum(1, keepdim=True) / present.sum(1, keepdim=True).clamp_min(1) for one in (means, squares)
        )
        scale = (present * (square - mean**2).clamp_min(1e-8).rsqrt())[..., None, None, None]
        return torch.addcmul((-mean[..., None, None, None] * scale).to(images.dtype), images, scale.to(images.dtype))


class KeepMiddled(FinishingTransform):
    """Cut the wider cached patch down to what the network sees."""

    capturable = True

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = tuple(shape)

    def batch(self, images: Tensor) -> Tensor:
        return middle(images, self.shape).contiguous()


def middle(images: Tensor, shape: Sequence[int]) -> Tensor:
    for axis, side in zip((-3, -2, -1), shape, strict=True):
        images = images.narrow(axis, (images.shape[axis] - side) // 2, side)
    return images
