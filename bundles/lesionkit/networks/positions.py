"""Centre-and-select position embeddings."""

import torch
from torch import Tensor, nn


def sine_cosine(coordinates: Tensor, width: int) -> Tensor:
    """(…, 3) coordinates to (…, width): a third of the width for each axis, half sines and half cosines."""
    count = width // 6
    frequencies = 10000.0 ** (-torch.arange(count, device=coordinates.device) / count)
    angles = coordinates[..., None] * frequencies
    table = torch.cat([angles.sin(), angles.cos()], dim=-1).flatten(-2)
    return nn.functional.pad(table, (0, width - 6 * count))


def grid_coordinates(x: int, y: int, z: int, device: torch.device | None = None) -> Tensor:
    """(x × y × z, 3), in the order of the patches."""
    index = torch.arange(x * y * z, device=device)
    return torch.stack([index // (y * z), index // z % y, index % z], dim=-1)


def sine_cosine_table(grid: int, width: int) -> Tensor:
    return sine_cosine(grid_coordinates(grid, grid, grid), width)


class CenterAndSelect(nn.Module):
    """One fixed table for the largest grid, of which a smaller crop takes the middle.

    Like every position scheme, it maps patch `coordinates` (patches, 3) and each crop's `grids` (batch, 3) to
    (batch, patches, width). Patches beyond a crop's grid are padding, and may get any value.
    """

    table: Tensor

    def __init__(self, grid: int, width: int) -> None:
        super().__init__()
        self.grid = grid
        self.register_buffer("table", sine_cosine_table(grid, width), persistent=False)

    def forward(self, coordinates: Tensor, grids: Tensor) -> Tensor:
        start = self.grid // 2 - grids // 2
        index = (coordinates + start[:, None]).clamp(max=self.grid - 1)
        return self.table[(index[..., 0] * self.grid + index[..., 1]) * self.grid + index[..., 2]]
