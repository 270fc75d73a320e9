"""A frozen 2D vision transformer that describes the slices through a lesion."""

from typing import Any

import torch
from lesionkit.networks.transformer import Block
from torch import Tensor, nn
from torch.nn import functional

_STAGES = 4


class SliceEncoder(nn.Module):
    """Takes grey slices of `side` pixels in 0..1. `fingerprint` tells its weights from another's."""

    def __init__(
        self, side: int, patch: int, width: int, depth: int, heads: int, mlp_ratio: float, fingerprint: str = ""
    ) -> None:
        super().__init__()
        self.side, self.patch, self.width = side, patch, width
        self.depth, self.heads, self.mlp_ratio, self.fingerprint = depth, heads, mlp_ratio, fingerprint
        self.stage_ends = sorted({(depth * stage - 1) // _STAGES for stage in range(1, _STAGES + 1)})
        self.features = width * len(self.stage_ends)
        self.embedding = nn.Linear(patch * patch, width)
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(torch.zeros(1, (side // patch) ** 2, width))
        self.blocks = nn.ModuleList(Block(width, heads, mlp_ratio) for _ in range(depth))
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.requires_grad_(False).eval()

    def arguments(self) -> dict[str, Any]:
        names = ("side", "patch", "width", "depth", "heads", "mlp_ratio", "fingerprint")
        return {name: getattr(self, name) for name in names}

    def tokens(self, slices: Tensor) -> Tensor:
        """(slices, side, side) to (slices, 1 + patches, stages, width). The class token is first, then row by row.

        The stages are the outputs after each quarter of the blocks. Early ones describe texture, which carries over
        from photographs to scans better than the objects that the last describes.
        """
        across = self.side // self.patch
        squares = slices.reshape(-1, across, self.patch, across, self.patch).transpose(2, 3)
        tokens = self.embedding(squares.reshape(-1, across * across, self.patch * self.patch)) + self.positions
        tokens = torch.cat([self.class_token.expand(tokens.shape[0], -1, -1), tokens], dim=1)
        stages = []
        for number, block in enumerate(self.blocks):
            tokens = block(tokens)
            if number in self.stage_ends:
                stages.append(self.norm(tokens))
        return torch.stack(stages, dim=2)

    def patch_features(self, images: Tensor) -> Tensor:
        """(batch, sequences, slices, side, side) to (batch, sequences, slices × patches, features)."""
        return self.tokens(images)[:, 1:].reshape(images.shape[0], images.shape[1], -1, self.features)

    def shares(self, lesion: Tensor) -> Tensor:
        """A batch of masks, (batch, slices, side, side), to each patch's share of the lesion."""
        inside = functional.avg_pool2d(lesion, self.patch).flatten(1)
        return inside / inside.sum(dim=1, keepdim=True)

    def forward(self, images: Tensor, lesion: Tensor) -> Tensor:
        """(batch, sequences, features): their mean over the lesion."""
        return (self.patch_features(images) * self.shares(lesion)[:, None, :, None]).sum(dim=2)
