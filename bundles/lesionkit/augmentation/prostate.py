"""The prostate paper's augmentation: flips and in-plane rotation, with one draw for both sequences."""

import math
from typing import NamedTuple

from lesionkit.augmentation import operations as ops
from torch import Tensor


class ProstateDraw(NamedTuple):
    angles: Tensor
    flipped: Tensor


class AugmentProstate:
    capturable = True

    def __init__(self, degrees: float = 90.0, flip_chance: float = 0.5) -> None:
        self.radians, self.flip_chance = math.radians(degrees), flip_chance

    def draw(self, images: Tensor) -> ProstateDraw:
        angles = ops.uniform(images, -self.radians, self.radians)
        return ProstateDraw(angles, ops.uniform(images, 0, 1, 2) < self.flip_chance)

    def apply(self, images: Tensor, draw: ProstateDraw) -> Tensor:
        return ops.warp_in_plane(images, ops.rotation_2d(draw.angles) * ops.signs(draw.flipped)[:, None])

    def __call__(self, images: Tensor) -> Tensor:
        return self.apply(images, self.draw(images))
