"""A 3×3×3 convolution in half the multiplications, by Winograd's F(4, 3) across the slices.

Four slices of the result take six plane convolutions in place of twelve. Its rounding error is about 3e-6.
"""

import torch
from torch import Tensor
from torch.nn import functional

TILE, _POINTS = 4, 6
_OF_SLICES = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_OF_TAPS_IN_24THS = ((6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 24))
_TO_SLICES = ((1, 0, 0, 0), (1, 1, 1, 1), (1, -1, 1, -1), (1, 2, 4, 8), (1, -2, 4, -8), (0, 0, 0, 1))


def _for_each_tile(matrix: Tensor, slices: int) -> Tensor:
    """(points × tiles, slices), with a column more at each end if `matrix` reaches beyond its tile."""
    placed = [functional.pad(matrix, (start, slices - TILE - start)) for start in range(0, slices, TILE)]
    return torch.stack(placed, dim=1).flatten(0, 1)


def convolved(volume: Tensor, weight: Tensor) -> Tensor:
    """`functional.conv3d` with a padding of 1, channels last. The first side must be a multiple of `TILE`."""
    batch, channels, slices, width, height = volume.shape
    spread = _for_each_tile(volume.new_tensor(_OF_SLICES), slices)[:, 1:-1]
    planes = (spread @ volume.permute(2, 0, 3, 4, 1).flatten(1)).view(_POINTS, -1, width, height, channels)
    taps = weight.permute(2, 0, 3, 4, 1).flatten(1)
    kernels = (weight.new_tensor(_OF_TAPS_IN_24THS) / 24 @ taps).view(_POINTS, -1, 3, 3, channels)
    pairs = zip(planes.movedim(-1, 2), kernels.movedim(-1, 2), strict=True)
    parts = torch.stack([functional.conv2d(own, kernel, padding=1).movedim(1, -1) for own, kernel in pairs])
    gather = _for_each_tile(volume.new_tensor(_TO_SLICES), slices).T
    result = (gather @ parts.view(len(spread), -1)).view(slices, batch, width, height, -1)
    return result.transpose(0, 1).contiguous().movedim(-1, 1)
