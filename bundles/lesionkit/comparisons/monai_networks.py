"""MONAI's ResNet and ViT, sized from the bundles' top-level settings."""

import math
from collections.abc import Sequence

import torch
from monai.networks.nets import ResNet, ViT
from torch import Tensor, nn

_FULL_SIZE_SIDE = 64  # A crop under this is too small for a ResNet's first two halvings.


def _resnet(
    block: str, layers: list[int], planes: int, channels: int, classes: int, shape: Sequence[int], pool: bool = True
) -> ResNet:
    strides = tuple(2 if side >= _FULL_SIZE_SIDE else 1 for side in shape)
    return ResNet(
        block,
        layers,
        [planes * 2**level for level in range(4)],
        n_input_channels=channels,
        conv1_t_size=7 if strides[0] == 2 else 3,
        conv1_t_stride=strides,  # type: ignore[arg-type]
        no_max_pool=not pool or strides[0] == 1,
        num_classes=classes,
    )


def resnet18(classes: Sequence[str], sequences: Sequence[str], max_side: int, width: int) -> ResNet:
    """VariViT's width of 384 gives the usual 64 planes."""
    return _resnet("basic", [2, 2, 2, 2], width // 6, len(sequences), len(classes), [max_side] * 3)


def resnet50(classes: Sequence[str], sequences: Sequence[str], shape: Sequence[int], width: int) -> ResNet:
    """Stage 2's width of 256 gives the usual 64 planes."""
    return _resnet("bottleneck", [3, 4, 6, 3], width // 4, len(sequences), len(classes), shape)


class Vit3d(nn.Module):
    """A plain ViT on 8 × 8 patches a slab of up to three slices, or on `patch` if that is given."""

    capturable = True

    def __init__(
        self,
        classes: Sequence[str],
        channels: int,
        shape: Sequence[int],
        width: int,
        depth: int,
        heads: int,
        mlp_ratio: float,
        patch: Sequence[int] = (),
    ) -> None:
        super().__init__()
        patch = patch or (shape[0] // 8, shape[1] // 8, math.gcd(shape[2], 3))
        hidden = round(width * mlp_ratio)
        self.vit = ViT(
            channels,
            shape,
            patch,
            width,
            hidden,
            depth,
            heads,
            classification=True,
            num_classes=len(classes),
            post_activation="",
        )
        for name, parameter in self.vit.named_parameters():
            parameter.requires_grad_("cross_attn" not in name)  # MONAI builds these layers, but a ViT never runs them.

    def forward(self, image: Tensor) -> Tensor:
        return self.vit(image)[0]


class HybridVit(nn.Module):
    """ResNet-26 without its max-pooling, then a ViT with one token for each position of its last feature map."""

    capturable = True

    def __init__(
        self,
        classes: Sequence[str],
        channels: int,
        shape: Sequence[int],
        width: int,
        depth: int,
        heads: int,
        mlp_ratio: float,
    ) -> None:
        super().__init__()
        resnet = _resnet("bottleneck", [2, 2, 2, 2], width // 4, channels, len(classes), shape, pool=False)
        self.stem = nn.Sequential(
            resnet.conv1, resnet.bn1, resnet.act, resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4
        )
        with torch.no_grad():
            _, features, *grid = self.stem.eval()(torch.zeros(1, channels, *shape)).shape
        self.transformer = Vit3d(classes, features, grid, width, depth, heads, mlp_ratio, patch=(1, 1, 1))
        self.train()

    def forward(self, image: Tensor) -> Tensor:
        return self.transformer(self.stem(image))
