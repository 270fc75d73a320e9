"""BigAug (Zhang et al. 2020): nine stacked changes of quality, appearance and shape, each with its own chance."""

import math

import torch
from lesionkit.augmentation import operations as ops
from lesionkit.augmentation.prostate import AugmentProstate
from torch import Tensor
from torch.nn import functional


def _in_plane_blur(images: Tensor, sigmas: Tensor) -> Tensor:
    return ops.blur(images, functional.pad(sigmas[:, None].expand(-1, 2), (0, 1)))


def _amount(images: Tensor, low: float, high: float) -> Tensor:
    return ops.per_crop(ops.uniform(images, low, high), images)


def sharpen(images: Tensor) -> Tensor:
    sigmas = ops.uniform(images, 0.25, 1.5)
    blurred = _in_plane_blur(images, sigmas)
    return blurred + _amount(images, 10, 30) * (blurred - _in_plane_blur(blurred, sigmas / 3))


def blur(images: Tensor) -> Tensor:
    return _in_plane_blur(images, ops.uniform(images, 0.25, 1.5))


def noise(images: Tensor) -> Tensor:
    return images + _amount(images, 0.01, 0.1) * torch.randn_like(images)


def brightness(images: Tensor) -> Tensor:
    return images + _amount(images, -0.1, 0.1)


def contrast(images: Tensor) -> Tensor:
    return ops.gamma(images, ops.uniform(images, math.log(0.5), math.log(4.5)).exp())


def perturb(images: Tensor) -> Tensor:
    return images * _amount(images, 0.9, 1.1) + _amount(images, -0.1, 0.1)


def rotate(images: Tensor) -> Tensor:
    return ops.warp_in_plane(images, ops.rotation_2d(ops.uniform(images, -20, 20).deg2rad()))


def zoom(images: Tensor) -> Tensor:
    return ops.warp_in_plane(images, torch.eye(2, device=images.device) / ops.uniform(images, 0.4, 1.6, 1, 1))


def deform(images: Tensor) -> Tensor:
    knots = ops.uniform(images, -0.04, 0.04, 2, 6, 6) * images.shape[2]
    shifts = functional.interpolate(knots, images.shape[2:4], mode="bicubic").movedim(1, -1)
    return ops.warp_in_plane(images, torch.eye(2, device=images.device).expand(len(images), 2, 2), shifts)


STEPS = (sharpen, blur, noise, brightness, contrast, perturb, rotate, zoom, deform)


class BigAug:
    """It follows the bundle's own flips and rotation."""

    capturable = True

    def __init__(self, chance: float = 0.5) -> None:
        self.chance, self.usual = chance, AugmentProstate()

    def __call__(self, images: Tensor) -> Tensor:
        images = self.usual(images)
        for step in STEPS:
            chosen = ops.uniform(images, 0, 1, 1, 1, 1, 1) < self.chance
            images = torch.where(chosen, step(images).clamp(0, 1), images)
        return images
