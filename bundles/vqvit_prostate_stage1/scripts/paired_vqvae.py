"""Stage 1's network: a VQ-VAE for each sequence, sharing nothing, and its loss."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from lesionkit.networks.code_encoder import CodeEncoder, latent_shape, straight_through
from lesionkit.networks.hybrid_blocks import Conv, NormAct, ResidualBlock, fold, unfold
from lesionkit.networks.layout import guard_layout
from torch import Tensor, nn
from torch.nn import functional


class Upsample(nn.Module):
    def forward(self, planes: Tensor) -> Tensor:
        return functional.interpolate(planes, scale_factor=2.0, mode="bilinear").to(planes.dtype)


def decoder(channels: Sequence[int], slices: int) -> nn.Sequential:
    """The encoder's mirror image."""
    layers: list[nn.Module] = [Conv(channels[-1], channels[-1], 1, slices, bias=True)]
    for level in reversed(range(len(channels))):
        inputs, outputs, last = channels[level], channels[max(level - 1, 0)], level == len(channels) - 1
        layers += [ResidualBlock(inputs, inputs, slices, last), ResidualBlock(inputs, outputs, slices, last)]
        layers += [Upsample()] if level else []
    return nn.Sequential(*layers, NormAct(channels[0], slices), Conv(channels[0], 1, 3, slices, bias=True))


class VqVae(nn.Module):
    """`uses` counts how often each code was chosen in training, and `recent` holds a sample of encoder outputs."""

    uses: Tensor
    recent: Tensor

    def __init__(self, channels: Sequence[int], codes: int, slices: int) -> None:
        super().__init__()
        self.encoder = CodeEncoder(channels, codes, slices)
        self.decoder = decoder(channels, slices)
        self.register_buffer("uses", torch.zeros(codes), persistent=False)
        self.register_buffer("recent", torch.zeros(codes, channels[-1]), persistent=False)

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        vectors, codes, indices = self.encoder(planes)
        if self.training:
            flat = vectors.detach().flatten(0, -2)
            self.uses += (indices.reshape(-1, 1) == torch.arange(self.uses.shape[0], device=flat.device)).sum(dim=0)
            self.recent.copy_(flat[torch.randint(flat.shape[0], (self.recent.shape[0],), device=flat.device)])
        return self.decoder(straight_through(vectors, codes).permute(0, 3, 1, 2)), vectors, codes, indices


class Coded(NamedTuple):
    """`reconstruction` is (batch, sequences, x, y, slices), and `indices` (batch, sequences, x / 8, y / 8, slices)."""

    reconstruction: Tensor
    indices: Tensor
    vectors: list[Tensor]
    codes: list[Tensor]


class PairedVqVae(nn.Module):
    capturable = True

    def __init__(
        self,
        sequences: Sequence[str] = ("t2", "adc"),
        shape: Sequence[int] = (128, 128, 12),
        channels: Sequence[int] = (32, 64, 128, 256),
        codes: int = 128,
    ) -> None:
        super().__init__()
        self.slices = latent_shape(shape, channels)[2]
        self.autoencoders = nn.ModuleList(VqVae(channels, codes, self.slices) for _ in sequences)
        guard_layout(self, self.slices)

    def forward(self, image: Tensor) -> Tensor:
        return self.with_codes(image).reconstruction

    def with_codes(self, image: Tensor) -> Coded:
        if image.shape[4] != self.slices:
            raise ValueError(f"The network takes {self.slices} slices, not {image.shape[4]}.")
        planes, maps, all_vectors, all_codes = [], [], [], []
        for sequence, autoencoder in enumerate(self.autoencoders):
            reconstruction, vectors, codes, indices = autoencoder(fold(image[:, sequence : sequence + 1]))
            planes.append(reconstruction)
            maps.append(indices)
            all_vectors.append(vectors)
            all_codes.append(codes)
        whole = unfold(torch.cat(planes, dim=1), self.slices).float()
        return Coded(whole, unfold(torch.stack(maps, dim=1), self.slices), all_vectors, all_codes)


class VqVaeLoss(nn.Module):
    """MSE + codebook + `commitment` × commitment, summed over the sequences so that each trains as it would alone."""

    capturable = True

    def __init__(self, commitment: float = 0.25) -> None:
        super().__init__()
        self.commitment = commitment

    def forward(self, coded: Coded, image: Tensor) -> Tensor:
        loss = functional.mse_loss(coded.reconstruction, image.float()) * image.shape[1]
        for vectors, codes in zip(coded.vectors, coded.codes, strict=True):
            loss = loss + functional.mse_loss(codes, vectors.detach())
            loss = loss + self.commitment * functional.mse_loss(vectors, codes.detach())
        return loss


def match_input(
    predict: Callable, loss_function: Callable[..., Tensor], images: list[Tensor], labels: Tensor
) -> Tensor:
    return loss_function(predict(images), images[0])


match_input.capturable = True  # type: ignore[attr-defined]
