"""VariViT's augmentation: affine, noise, gamma, blur and flips, all applied every time."""

import math
from typing import NamedTuple

import torch
from lesionkit.augmentation import operations as ops
from torch import Tensor


class BrainDraw(NamedTuple):
    zoom: Tensor
    angles: Tensor
    flipped: Tensor
    noise: Tensor
    gamma: Tensor
    blur: Tensor


class AugmentBrain:
    capturable = True

    def __init__(
        self,
        voxel_mm: float = 1.0,
        zoom: float = 0.1,
        degrees: float = 10.0,
        noise: float = 0.1,
        log_gamma: float = 0.3,
        blur_mm: tuple[float, float] = (0.1, 2.0),
        flip_chance: float = 0.5,
    ) -> None:
        self.zoom, self.radians, self.flip_chance = zoom, math.radians(degrees), flip_chance
        self.noise, self.log_gamma = noise, log_gamma
        self.blur = (blur_mm[0] / voxel_mm, blur_mm[1] / voxel_mm)

    def draw(self, images: Tensor) -> BrainDraw:
        return BrainDraw(
            zoom=ops.uniform(images, 1 - self.zoom, 1 + self.zoom, 3),
            angles=ops.uniform(images, -self.radians, self.radians, 3),
            flipped=ops.uniform(images, 0, 1, 2) < self.flip_chance,
            noise=ops.uniform(images, 0, self.noise),
            gamma=ops.uniform(images, -self.log_gamma, self.log_gamma).exp(),
            blur=ops.uniform(images, *self.blur, 3),
        )

    def apply(self, images: Tensor, draw: BrainDraw) -> Tensor:
        # Flips commute with noise, gamma and blur, so they ride along with the affine for nothing.
        matrices = ops.rotation_3d(draw.angles) / draw.zoom[:, :, None]
        matrices[:, :, :2] *= ops.signs(draw.flipped)[:, None]
        images = ops.warp(images, matrices)
        images.addcmul_(torch.randn_like(images), ops.per_crop(draw.noise, images))
        return ops.blur(ops.gamma(images, draw.gamma), draw.blur)

    def __call__(self, images: Tensor) -> Tensor:
        return self.apply(images, self.draw(images))
