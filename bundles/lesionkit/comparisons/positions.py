"""The position schemes that VariViT's paper sets against centre-and-select."""

from collections.abc import Sequence
from typing import Any

import torch
from lesionkit.comparisons.resizing import along_axes, linear_weights, source_positions
from lesionkit.networks.positions import sine_cosine, sine_cosine_table
from lesionkit.networks.varivit import VariViT
from torch import Tensor, nn


class Independent(nn.Module):
    """A fixed table for each size, each counted from its own corner."""

    def __init__(self, grid: int, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, coordinates: Tensor, grids: Tensor) -> Tensor:
        return sine_cosine(coordinates, self.width)[None]


class Interpolated(nn.Module):
    """The largest grid's table, fixed or `learned`, resized trilinearly."""

    table: Tensor

    def __init__(self, grid: int, width: int, learned: bool = False) -> None:
        super().__init__()
        self.grid = grid
        if learned:
            self.table = nn.Parameter(nn.init.trunc_normal_(torch.empty(grid**3, width), std=0.02))
        else:
            self.register_buffer("table", sine_cosine_table(grid, width), persistent=False)

    def forward(self, coordinates: Tensor, grids: Tensor) -> Tensor:
        positions = source_positions(coordinates, torch.full_like(grids, self.grid)[:, None], grids[:, None])
        x, y, z = linear_weights(positions, self.grid).unbind(2)
        return (x[..., :, None, None] * y[..., None, :, None] * z[..., None, None, :]).flatten(2) @ self.table


class RelativePositions(nn.Module):
    """Adds nothing to the tokens. `bias` gives each head a learned score for each offset between two patches."""

    def __init__(self, grid: int, width: int, heads: int) -> None:
        super().__init__()
        self.reach, self.width = grid - 1, width
        self.table = nn.Parameter(nn.init.trunc_normal_(torch.empty(heads, *[2 * grid - 1] * 3), std=0.02))

    def forward(self, coordinates: Tensor, grids: Tensor) -> Tensor:
        return self.table.new_zeros((1, coordinates.shape[0], self.width))

    def bias(self, coordinates: Tensor, grids: Tensor) -> Tensor:
        """(batch, heads, patches, patches). The table is resized so that its ends are a crop's largest offsets."""
        count = 2 * self.reach + 1
        offsets = torch.arange(count, device=grids.device) - self.reach
        in_table = offsets * self.reach / (grids[..., None] - 1).clamp_min(1) + self.reach
        x, y, z = linear_weights(in_table, count).unbind(1)
        resized = along_axes(self.table.expand(grids.shape[0], -1, -1, -1, -1), x, y, z).flatten(2)
        steps = coordinates[:, None] - coordinates + self.reach
        index = ((steps[..., 0] * count + steps[..., 1]) * count + steps[..., 2]).flatten()
        scores = resized.gather(2, index.expand(resized.shape[0], resized.shape[1], -1))
        return scores.view(resized.shape[0], resized.shape[1], coordinates.shape[0], coordinates.shape[0])


class RelativeViT(VariViT):
    """VariViT with one table of relative positions, which all its blocks add to their attention."""

    capturable = True

    def __init__(self, classes: Sequence[str], sequences: Sequence[str], **sizes: Any) -> None:
        positions = RelativePositions(sizes["max_side"] // sizes["patch_size"], sizes["width"], sizes["heads"])
        super().__init__(len(classes), len(sequences), positions=positions, **sizes)

    def attention_bias(self, coordinates: Tensor, grids: Tensor, padding: Tensor | None) -> Tensor | None:
        scores = self.positions.bias(coordinates, grids)  # type: ignore[operator]
        bias = nn.functional.pad(scores, (1, 0, 1, 0))  # The class token has no place.
        return bias if padding is None else bias + padding
