"""VariViT (Varma et al., MIDL 2024): a 3D ViT that takes each crop at its own size."""

from collections.abc import Sequence
from typing import Any

import torch
from lesionkit.networks.head import contributions, recording_inputs
from lesionkit.networks.layout import guard_layout
from lesionkit.networks.offers import Classifier, HasPositionTable, MapsAttention, Readout, TakesPaddedBatches
from lesionkit.networks.positions import CenterAndSelect, grid_coordinates
from lesionkit.networks.transformer import Block, PatchEmbedding, init_linear, patchify
from torch import Tensor, nn

_MIDDLE_SPREAD = 0.2  # Of a Gaussian, as a share of the crop's side.


def largest_side(crop_sizes: Sequence[int], voxel_mm: float, patch_size: int) -> int:
    """In voxels, for `crop_sizes` in mm."""
    sides = [round(size / voxel_mm) for size in crop_sizes]
    if any(side < patch_size or side % patch_size for side in sides):
        raise ValueError(
            f"crop_sizes gives sides of {sides} voxels, which must be multiples of patch_size {patch_size}"
        )
    return max(sides)


class VariViT(Classifier, TakesPaddedBatches, MapsAttention, HasPositionTable):
    """Takes any box whose sides are multiples of `patch_size`, up to `max_side` voxels.

    Crops of mixed sizes share one pass when they are padded at their far ends and `sides` (batch, 3) gives their
    own sizes. `pooling` is "class_token", as in the paper, "mean", as in its authors' code, or "middle", a mean that
    favours the middle of the crop, where the lesion is.
    """

    capturable = True

    def __init__(
        self,
        classes: int = 2,
        channels: int = 4,
        max_side: int = 96,
        patch_size: int = 16,
        width: int = 384,
        depth: int = 12,
        heads: int = 6,
        mlp_ratio: float = 4.0,
        pooling: str = "class_token",
        positions: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.patch_size, self.max_side = patch_size, max_side
        if pooling not in ("class_token", "mean", "middle"):
            raise ValueError(f"pooling cannot be {pooling!r}. Valid: class_token, mean, middle")
        self.mean_pooling = pooling != "class_token"
        self.focus = 0.5 / _MIDDLE_SPREAD**2 if pooling == "middle" else 0.0
        self.patch_embed = PatchEmbedding(channels, patch_size, width)
        self.positions = positions or CenterAndSelect(max_side // patch_size, width)
        self.cls_token = nn.Parameter(nn.init.trunc_normal_(torch.empty(1, 1, width), std=0.02))
        self.blocks = nn.ModuleList(Block(width, heads, mlp_ratio) for _ in range(depth))
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.head = nn.Linear(width, classes)
        self.apply(init_linear)
        guard_layout(self, [heads, pooling, max_side, type(self.positions).__name__])

    def forward(self, image: Tensor, sides: Tensor | None = None) -> Tensor:
        return self.head(self.forward_features(image, sides))

    def forward_features(self, image: Tensor, sides: Tensor | None = None) -> Tensor:
        return self.encode(*self.embed(image, sides))

    def encode(self, tokens: Tensor, counts: Tensor, bias: Tensor | None) -> Tensor:
        for number, block in enumerate(self.blocks):
            if self.mean_pooling or number < len(self.blocks) - 1:
                tokens = block(tokens, bias)
            else:  # Nothing reads the last block's patch tokens.
                tokens = block.first_token(tokens, bias)  # type: ignore[operator]
        if self.mean_pooling:
            return self.norm((tokens[:, 1:] * counts[..., None]).sum(dim=1) / counts.sum(dim=1, keepdim=True))
        return self.norm(tokens)

    def embed(self, image: Tensor, sides: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
        """The tokens, how much each patch counts in their mean (padding not at all), and the bias for attention."""
        shape = image.shape[2:]
        for side in shape:
            if side % self.patch_size != 0 or side > self.max_side:
                raise ValueError(f"Sides must be multiples of {self.patch_size} up to {self.max_side}, not {shape}.")
        size = self.patch_size
        coordinates = grid_coordinates(shape[0] // size, shape[1] // size, shape[2] // size, image.device)
        grids = coordinates[-1:] + 1 if sides is None else sides // size
        real = (coordinates < grids[:, None]).all(dim=-1)
        patches = self.patch_embed(image) + self.positions(coordinates, grids)
        tokens = torch.cat([self.cls_token.expand(image.shape[0], -1, -1), patches], dim=1)
        bias: Tensor | None = None
        if sides is not None:
            bias = nn.functional.pad(real.to(tokens.dtype).log(), (1, 0))[:, None, None]
        counts = real * (-self.focus * ((coordinates + 0.5) / grids[:, None] - 0.5).square().sum(dim=-1)).exp()
        return tokens, counts, self.attention_bias(coordinates, grids, bias)

    def attention_bias(self, coordinates: Tensor, grids: Tensor, padding: Tensor | None) -> Tensor | None:
        return padding

    def position_table(self) -> Tensor:
        """(positions, width), for the largest crop."""
        grid = self.max_side // self.patch_size
        return self.positions(grid_coordinates(grid, grid, grid), torch.tensor([[grid] * 3]))[0]

    def attention(self, image: Tensor, readout: Readout) -> Tensor:
        """(batch, 1, x, y, z): the attention on each patch, weighted by the size of its effect on the answer."""
        blocks: list[Any] = list(self.blocks)
        with torch.enable_grad(), recording_inputs(*(block.norm1 for block in blocks)) as inputs:
            traced = image.detach().requires_grad_()
            tokens, counts, bias = self.embed(traced, None)
            (effects,) = contributions(readout(self.head(self.encode(tokens, counts, bias))), [traced])
        layers = [block.attn.weights(block.norm1(given), bias) for block, given in zip(blocks, inputs, strict=True)]
        sizes = patchify(effects, self.patch_size).sum(dim=-1).abs().clamp_min(1e-20)
        weighted = self._rolled_out(layers, counts) * sizes
        return weighted[:, None].unflatten(-1, [side // self.patch_size for side in image.shape[2:]])

    def _rolled_out(self, layers: list[Tensor], counts: Tensor) -> Tensor:
        """(batch, patches): the attention that reaches the head, through all the blocks' weights."""
        share = torch.zeros_like(layers[0][:, :1])
        if self.mean_pooling:
            share[:, 0, 1:] = counts
        else:
            share[:, 0, 0] = 1
        for weights in reversed(layers):
            share = (share + share @ weights) / 2
        return share[:, 0, 1:]
