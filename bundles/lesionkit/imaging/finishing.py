"""The last steps of preprocessing. They are not cached, because in training they follow the augmentation."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from monai.data import MetaTensor
from monai.transforms import Transform
from torch import Tensor

from lesionkit.imaging.volume import Grid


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
    """Give the crop as a whole a mean of 0 and a standard deviation of 1."""

    capturable = True

    def batch(self, images: Tensor) -> Tensor:
        # Summing plane by plane is exact enough in float32, and several times faster than `std_mean` on the CPU.
        planes = images.flatten(3)
        mean = planes.mean(dim=3, dtype=torch.float32).mean(dim=(1, 2))
        square = (
            torch.linalg.vector_norm(planes, dim=3, dtype=torch.float32).square().mean(dim=(1, 2)) / planes.shape[3]
        )
        scale = (square - mean**2).clamp_min(1e-8).rsqrt().view(-1, 1, 1, 1, 1)
        return torch.addcmul((-mean.view_as(scale) * scale).to(images.dtype), images, scale.to(images.dtype))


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
