"""Pix2Struct's vision encoder (Lee et al. 2023), in 3D."""

from collections.abc import Sequence

import torch
from lesionkit.comparisons.resizing import along_axes, linear_weights, source_positions
from lesionkit.networks.offers import Classifier, TakesPaddedBatches
from lesionkit.networks.positions import grid_coordinates
from lesionkit.networks.transformer import PatchEmbedding, attend, init_linear, split_heads
from torch import Tensor, nn
from torch.nn import functional


class RmsNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens * (tokens.float().square().mean(dim=-1, keepdim=True) + 1e-6).rsqrt() * self.weight


class GatedBlock(nn.Module):
    """A T5 block: RMS norms, no biases, and a gated MLP."""

    worth_compiling = True

    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = RmsNorm(width), RmsNorm(width)
        self.qkv, self.proj = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width, bias=False)
        self.up, self.down = nn.Linear(width, 2 * hidden, bias=False), nn.Linear(hidden, width, bias=False)

    def forward(self, tokens: Tensor, bias: Tensor) -> Tensor:
        query, key, value = split_heads(self.qkv(self.norm1(tokens)), 3, self.heads)
        tokens = tokens + self.proj(attend(query, key, value, bias))
        gate, hidden = self.up(self.norm2(tokens)).chunk(2, dim=-1)
        return tokens + self.down(functional.gelu(gate) * hidden)


class Pix2Struct(Classifier, TakesPaddedBatches):
    """Rescales a crop, keeping its proportions, to fill at most the largest crop's patches, and pads up to that many.

    In a padded batch, every crop must have the batch's proportions, as cubes do.
    """

    capturable = True

    def __init__(
        self,
        classes: Sequence[str],
        sequences: Sequence[str],
        max_side: int,
        patch_size: int,
        width: int,
        depth: int,
        heads: int,
        mlp_ratio: float,
    ) -> None:
        super().__init__()
        self.patch_size, self.max_patches = patch_size, (max_side // patch_size) ** 3
        self.patch_embed = PatchEmbedding(len(sequences), patch_size, width)
        self.axis_positions = nn.Parameter(nn.init.trunc_normal_(torch.empty(3, self.max_patches, width), std=0.02))
        self.blocks = nn.ModuleList(GatedBlock(width, heads, round(width * mlp_ratio)) for _ in range(depth))
        self.norm, self.head = RmsNorm(width), nn.Linear(width, len(classes))
        self.apply(init_linear)

    def forward(self, image: Tensor, sides: Tensor | None = None) -> Tensor:
        return self.head(self.forward_features(image, sides))

    def forward_features(self, image: Tensor, sides: Tensor | None = None) -> Tensor:
        tokens = self.embed(image, sides)
        return self.encode(functional.pad(tokens, (0, 0, 0, self.max_patches - tokens.shape[1])), tokens.shape[1])

    def embed(self, image: Tensor, sides: Tensor | None = None) -> Tensor:
        shape = image.shape[2:]
        scale = (self.max_patches / (shape[0] * shape[1] * shape[2])) ** (1 / 3)
        grid = [max(1, int(side * scale + 1e-4)) for side in shape]
        weights = []
        for axis in range(3):
            steps = torch.arange(grid[axis] * self.patch_size, device=image.device)
            source = steps.new_ones((image.shape[0], 1)) * shape[axis] if sides is None else sides[:, axis, None]
            weights.append(linear_weights(source_positions(steps, source, steps[-1] + 1), shape[axis]))
        x, y, z = grid_coordinates(grid[0], grid[1], grid[2], image.device).unbind(1)
        table = self.axis_positions
        positions = table[0].index_select(0, x) + table[1].index_select(0, y) + table[2].index_select(0, z)
        return self.patch_embed(along_axes(image, weights[0], weights[1], weights[2])) + positions

    def encode(self, tokens: Tensor, real: int) -> Tensor:
        """From the mean of the first `real` tokens. The others are padding, and masked."""
        bias = (torch.arange(tokens.shape[1], device=tokens.device) < real).to(tokens.dtype).log()[None, None, None]
        for block in self.blocks:
            tokens = block(tokens, bias)
        return self.norm(tokens[:, :real]).mean(dim=1)
