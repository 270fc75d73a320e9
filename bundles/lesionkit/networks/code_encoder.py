"""From one sequence to discrete codes: what stage 1 trains, and stage 2 freezes."""

from collections.abc import Sequence

import torch
from lesionkit.networks.hybrid_blocks import Conv, NormAct, ResidualBlock
from torch import Tensor, nn

COLLAPSED_BELOW = 0.1
"""A codebook with under this share of its codes in use has collapsed."""


class Quantizer(nn.Module):
    """Replaces each vector by its nearest code. It stays in float32 under autocast: bf16 would pick other codes."""

    def __init__(self, codes: int, width: int) -> None:
        super().__init__()
        self.codebook = nn.Parameter(torch.empty(codes, width).uniform_(-1 / codes, 1 / codes))

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """(…, width) to the chosen codes (…, width), through which gradients reach the codebook, and their indices."""
        if not torch.jit.is_scripting():
            with torch.autocast(vectors.device.type, enabled=False):
                return self._nearest(vectors.float())
        return self._nearest(vectors)

    def _nearest(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        codebook = self.codebook.detach()
        indices = (codebook.square().sum(dim=1) - 2 * vectors.detach() @ codebook.T).argmin(dim=-1)
        # A product with one-hot rows has a faster, repeatable gradient than indexing.
        chosen = indices[..., None] == torch.arange(codebook.shape[0], device=indices.device)
        return chosen.to(vectors.dtype) @ self.codebook, indices


def straight_through(vectors: Tensor, codes: Tensor) -> Tensor:
    """The value of `codes`, with the gradient of `vectors`."""
    return codes.detach() + (vectors - vectors.detach())


def latent_shape(shape: Sequence[int], channels: Sequence[int]) -> tuple[int, int, int]:
    """Every level but the last halves the two in-plane axes."""
    step = 2 ** (len(channels) - 1)
    if shape[0] % step or shape[1] % step or min(shape) < 1 or any(count % 2 for count in channels):
        raise ValueError(f"crop_size must be a multiple of {step}, crop_depth at least 1, and channels even")
    return shape[0] // step, shape[1] // step, shape[2]


class CodeEncoder(nn.Module):
    """2D levels with max-pooling, one 3D level without, a pre-quantisation block and the codebook."""

    def __init__(self, channels: Sequence[int], codes: int, slices: int) -> None:
        super().__init__()
        layers: list[nn.Module] = [Conv(1, channels[0], 3, slices, bias=True)]
        for level, (inputs, outputs) in enumerate(zip([channels[0], *channels], channels, strict=False)):
            last = level == len(channels) - 1
            layers += [ResidualBlock(inputs, outputs, slices, last), ResidualBlock(outputs, outputs, slices, last)]
            layers += [] if last else [nn.MaxPool2d(2)]
        self.levels = nn.Sequential(*layers)
        self.pre_quantization = nn.Sequential(
            NormAct(channels[-1], slices), Conv(channels[-1], channels[-1], 1, slices, bias=True)
        )
        self.quantizer = Quantizer(codes, channels[-1])

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Folded slices to the vectors and their codes, each (batch × slices, x, y, width), and the codes' indices."""
        vectors = self.pre_quantization(self.levels(planes)).permute(0, 2, 3, 1).float()
        codes, indices = self.quantizer(vectors)
        return vectors, codes, indices
