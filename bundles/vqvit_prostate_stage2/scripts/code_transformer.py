"""Stage 2's network: a transformer for each sequence's codes, joined by class-token cross-attention."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import torch
from lesionkit.networks.code_encoder import CodeEncoder, latent_shape, straight_through
from lesionkit.networks.head import contributions, recording_inputs
from lesionkit.networks.hybrid_blocks import ResidualBlock, fold
from lesionkit.networks.layout import guard_layout
from lesionkit.networks.offers import Classifier, HasPositionTable, MapsAttention, Readout
from lesionkit.networks.positions import grid_coordinates
from lesionkit.networks.transformer import Block, attend_once, init_linear
from scripts.stage2_bundle import CLASSES
from torch import Tensor, nn


class Tokenizer(nn.Module):
    """One sequence to its class token and a token for each code, in (slice, x, y) order."""

    def __init__(
        self, shape: Sequence[int], channels: Sequence[int], codes: int, width: int, quantize: bool, unit_scale: bool
    ) -> None:
        super().__init__()
        self.quantize, self.unit_scale = quantize, unit_scale
        self.encoder = CodeEncoder(channels, codes, shape[2]).requires_grad_(False)
        self.residual = nn.Sequential(*(ResidualBlock(c, width, shape[2], True) for c in (channels[-1], width, width)))
        tokens = 1 + math.prod(latent_shape(shape, channels))
        self.cls_token = nn.Parameter(nn.init.trunc_normal_(torch.empty(1, 1, width), std=0.02))
        self.positions = nn.Parameter(
            nn.init.trunc_normal_(torch.empty(1, tokens, width), std=1 if unit_scale else 0.02)
        )
        for layer in self.residual.modules():
            if isinstance(layer, nn.Conv2d | nn.Conv3d):
                nn.init.trunc_normal_(layer.weight, std=0.02)

    def forward(self, sequence: Tensor) -> Tensor:
        return self.tokens(self.latents(sequence))

    def latents(self, sequence: Tensor) -> Tensor:
        """(batch × slices, x, y, channels)."""
        vectors, codes, _ = self.encoder(fold(sequence))
        latents = straight_through(vectors, codes) if self.quantize else vectors
        if self.unit_scale:
            codebook = self.encoder.quantizer.codebook
            center = codebook.mean(dim=0)
            latents = (latents - center) / (codebook - center).square().mean().sqrt().clamp_min(1e-6)
        return latents

    def tokens(self, latents: Tensor) -> Tensor:
        planes = self.residual(latents.permute(0, 3, 1, 2))
        patches = planes.permute(0, 2, 3, 1).reshape(-1, self.positions.shape[1] - 1, planes.shape[1])
        return torch.cat([self.cls_token.expand(patches.shape[0], -1, -1), patches], dim=1) + self.positions


def center_prior(grid: Sequence[int], heads: int, streams: int = 1) -> Tensor:
    """(heads, 1 + streams × codes) attention scores that fall off from the crop's middle, where the lesion is.

    Each head has a Gaussian of its own, from a twelfth of the crop's width to all of it.
    """
    sides = torch.tensor([grid[2], grid[0], grid[1]])
    offsets = (grid_coordinates(*sides.tolist()) - (sides - 1) / 2) / sides
    squared = (offsets * torch.tensor([1 / 3, 1, 1])).square().sum(dim=1)  # The crop is about a third as deep as wide.
    spreads = torch.logspace(math.log10(1 / 12), 0, heads)[:, None]
    return nn.functional.pad((-0.5 * (squared - squared.min()) / spreads**2).repeat(1, streams), (1, 0))


class CrossAttention(nn.Module):
    """A stream's class token, as the only query, attends to itself and to the other streams' patch tokens."""

    worth_compiling = True
    prior: Tensor

    def __init__(self, width: int, heads: int, prior: Tensor | None = None) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.q, self.kv, self.proj = nn.Linear(width, width), nn.Linear(width, 2 * width), nn.Linear(width, width)
        self.register_buffer("prior", torch.zeros(1) if prior is None else prior, persistent=False)

    def forward(self, own: Tensor, others: list[Tensor]) -> Tensor:
        gathered, _ = self.attend(self.norm(torch.cat([own[:, :1]] + [other[:, 1:] for other in others], dim=1)))
        return torch.cat([own[:, :1] + self.proj(gathered[:, None]), own[:, 1:]], dim=1)

    def attend(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        return attend_once(self.q(tokens[:, 0]), tokens, self.kv.weight, self.kv.bias, self.heads, self.prior)


def others_than(index: int, streams: int) -> list[int]:
    """The streams that one's class token reads. A lone stream reads itself."""
    others: list[int] = []
    for other in range(streams):
        if other != index or streams == 1:
            others.append(other)
    return others


class Layer(nn.Module):
    def __init__(self, streams: int, width: int, heads: int, mlp_ratio: float, prior: Tensor | None) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(width, heads, mlp_ratio) for _ in range(streams))
        self.crosses = nn.ModuleList(CrossAttention(width, heads, prior) for _ in range(streams))

    def forward(self, streams: list[Tensor]) -> list[Tensor]:
        before, after = [], []
        for index, block in enumerate(self.blocks):
            before.append(block(streams[index]))
        for index, cross in enumerate(self.crosses):  # All read the state from before the exchange.
            after.append(cross(before[index], [before[other] for other in others_than(index, len(before))]))
        return after

    def readers(self) -> list[tuple[list[int], nn.Module, Callable]]:
        """For each attention, in the order of `forward`: whose codes it reads, its norm, and its class token's part."""
        blocks, crosses = cast(Sequence[Block], self.blocks), cast(Sequence[CrossAttention], self.crosses)
        return [
            *(([index], block.norm1, block.attn.of_first) for index, block in enumerate(blocks)),
            *((others_than(index, len(crosses)), cross.norm, cross.attend) for index, cross in enumerate(crosses)),
        ]


class CodeTransformer(Classifier, MapsAttention, HasPositionTable):
    """The encoders are stage 1's, frozen. Without `quantize`, their outputs skip the codebooks.

    Codes share a large offset, which hides the differences between cases from a class token that starts by averaging
    them. `unit_scale` standardises them by the frozen codebook, and starts positions and weights at a matching scale.
    A lesion is a few of thousands of codes, so `look_at_center` also starts the class tokens' attention on it.
    """

    capturable = True

    def __init__(
        self,
        classes: Sequence[str] = CLASSES,
        shape: Sequence[int] = (128, 128, 12),
        channels: Sequence[int] = (32, 64, 128, 256),
        codes: int = 128,
        width: int = 256,
        depth: int = 8,
        heads: int = 8,
        mlp_ratio: float = 2.0,
        quantize: bool = True,
        unit_scale: bool = True,
        look_at_center: bool = True,
        sequences: Sequence[str] = ("t2", "adc"),
    ) -> None:
        super().__init__()
        self.shape, self.latent_shape = list(shape), latent_shape(shape, channels)
        streams = len(sequences)
        self.tokenizers = nn.ModuleList(
            Tokenizer(shape, channels, codes, width, quantize, unit_scale) for _ in sequences
        )
        prior = center_prior(self.latent_shape, heads, max(streams - 1, 1)) if look_at_center else None
        self.layers = nn.ModuleList(Layer(streams, width, heads, mlp_ratio, prior) for _ in range(depth))
        self.norms = nn.ModuleList(nn.LayerNorm(width, eps=1e-6) for _ in sequences)
        self.head = nn.Sequential(nn.Linear(streams * width, width), nn.GELU(), nn.Linear(width, len(classes)))
        self.apply(partial(init_linear, std=0.5 / math.sqrt(width) if unit_scale else 0.02))
        guard_layout(self, [heads, quantize, unit_scale, look_at_center])

    def forward(self, image: Tensor) -> Tensor:
        return self.head(self.forward_features(image))

    def forward_features(self, image: Tensor) -> Tensor:
        """The class tokens, side by side."""
        if list(image.shape[2:]) != self.shape:
            raise ValueError(f"The network takes crops of {self.shape}, not {image.shape[2:]}.")
        streams = []
        for index, tokenizer in enumerate(self.tokenizers):
            streams.append(tokenizer(image[:, index : index + 1]))
        return self.class_tokens(streams)

    def class_tokens(self, streams: list[Tensor]) -> Tensor:
        for layer in self.layers:
            streams = layer(streams)
        tokens = []
        for index, norm in enumerate(self.norms):
            tokens.append(norm(streams[index][:, 0]))
        return torch.cat(tokens, dim=1)

    def position_table(self) -> Tensor:
        """For the middle slice of the first sequence."""
        slices = self.latent_shape[2]
        return cast(Tokenizer, self.tokenizers[0]).positions[0, 1:].unflatten(0, (slices, -1))[slices // 2]

    def attention(self, image: Tensor, readout: Readout) -> Tensor:
        """For each sequence, the attention paid to each code, weighted by its support for the likeliest class.

        Attention alone is nearly flat, because the residual blocks spread what each code says over its neighbours.
        """
        tokenizers = cast(Sequence[Tokenizer], self.tokenizers)
        latents = [one.latents(part).requires_grad_() for one, part in zip(tokenizers, image.split(1, 1), strict=True)]
        readers = [reader for layer in cast(Sequence[Layer], self.layers) for reader in layer.readers()]
        with torch.enable_grad(), recording_inputs(*(norm for _, norm, _ in readers)) as inputs:
            streams = [one.tokens(own) for one, own in zip(tokenizers, latents, strict=True)]
            effects = contributions(readout(self.head(self.class_tokens(streams))), latents)
        support = torch.stack([effect.sum(dim=-1).view(len(image), -1) for effect in effects], dim=1)
        paid = torch.zeros_like(support)
        for (sequences, norm, attend), tokens in zip(readers, inputs, strict=True):
            paid[:, sequences] += attend(norm(tokens))[1][..., 1:].mean(dim=1).unflatten(1, (len(sequences), -1))
        width, height, slices = self.latent_shape
        return (paid * support.clamp_min(1e-20)).unflatten(2, (slices, width, height)).movedim(2, -1)
