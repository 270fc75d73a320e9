"""Residual blocks for thick slices, with 3×3×1 or 3×3×3 kernels.

They work on slices folded into the batch, (batch × slices, channels, x, y), channels last in memory. A 3×3×1
convolution is then a plain 2D one, and the whole volume is a view away.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

GROUPS = 2
SLOPE = 0.01


def fold(volume: Tensor) -> Tensor:
    """From (batch, channels, x, y, slices)."""
    batch, channels, width, height, slices = volume.shape
    return volume.permute(0, 4, 2, 3, 1).reshape(batch * slices, width, height, channels).permute(0, 3, 1, 2)


def unfold(planes: Tensor, slices: int) -> Tensor:
    """To (batch, channels, x, y, slices)."""
    return _slices_first(planes, slices).permute(0, 1, 3, 4, 2)


def _slices_first(planes: Tensor, slices: int) -> Tensor:
    return planes.unflatten(0, (-1, slices)).transpose(1, 2)


def _refold(volume: Tensor) -> Tensor:
    return volume.transpose(1, 2).flatten(0, 1)


class NormAct(nn.Module):
    """GroupNorm, with statistics over the whole volume, then leaky ReLU."""

    def __init__(self, channels: int, slices: int) -> None:
        super().__init__()
        self.slices, self.groups, self.slope, self.eps = slices, GROUPS, SLOPE, 1e-5
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, planes: Tensor) -> Tensor:
        # torch's channels-last CPU kernel crashes in the backward pass if only the weights need a gradient.
        if planes.is_cuda or (self.training and self.weight.requires_grad and not planes.requires_grad):
            return functional.leaky_relu(self.norm_by_channel_sums(planes), self.slope, inplace=True)
        volume = functional.group_norm(
            _slices_first(planes, self.slices), self.groups, self.weight, self.bias, self.eps
        )
        return _refold(functional.leaky_relu(volume, self.slope, inplace=True))

    def norm_by_channel_sums(self, planes: Tensor) -> Tensor:
        """torch's kernel gives each group one thread block, which leaves most of a GPU idle with two groups."""
        _, channels, width, height = planes.shape
        voxels = planes.permute(0, 2, 3, 1).reshape(-1, self.slices * width * height, channels)
        means = voxels.mean(dim=1, dtype=torch.float32)
        squares = torch.linalg.vector_norm(voxels, dim=1, dtype=torch.float32).square() / voxels.shape[1]
        mean, square = self._by_group(means), self._by_group(squares)
        scale = self.weight * ((square - mean * mean).clamp_min(0) + self.eps).rsqrt()
        shift = self.bias - mean * scale
        scale, shift = self._by_plane(scale, planes), self._by_plane(shift, planes)
        return planes * scale + shift

    def _by_group(self, values: Tensor) -> Tensor:
        grouped = values.unflatten(1, (self.groups, -1))
        return grouped.mean(dim=2, keepdim=True).expand_as(grouped).flatten(1)

    def _by_plane(self, values: Tensor, planes: Tensor) -> Tensor:
        return values[:, None].expand(-1, self.slices, -1).flatten(0, 1)[:, :, None, None].to(planes.dtype)


def _unshared(layer: nn.Module, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """`MonaiAlgo` may hand a weight back reshaped. With one input channel that is a view, which torch cannot copy."""
    if (name := f"{prefix}weight") in state:
        state[name] = state[name].clone()


class Conv(nn.Module):
    """`size` × `size` in the plane, and `size` through it if `through_plane`."""

    def __init__(
        self, inputs: int, outputs: int, size: int, slices: int, through_plane: bool = False, bias: bool = False
    ) -> None:
        super().__init__()
        self.slices, self.through_plane = slices, through_plane
        self.conv = (nn.Conv3d if through_plane else nn.Conv2d)(inputs, outputs, size, padding=size // 2, bias=bias)
        self.conv.never_thin = slices > 3  # type: ignore[assignment]  # See `training_precision`.
        nn.init.kaiming_normal_(self.conv.weight, SLOPE)
        self.conv.to(memory_format=torch.channels_last_3d if through_plane else torch.channels_last)  # type: ignore[call-overload]
        if inputs == 1:
            self.conv.register_load_state_dict_pre_hook(_unshared)

    def forward(self, planes: Tensor) -> Tensor:
        if self.through_plane:
            return _refold(self.conv(_slices_first(planes, self.slices)))
        return self.conv(planes)


class ResidualBlock(nn.Module):
    """Pre-activation: (norm, activation, convolution) twice, beside a shortcut."""

    worth_compiling = True

    def __init__(self, inputs: int, outputs: int, slices: int, through_plane: bool) -> None:
        super().__init__()
        self.norm1, self.conv1 = NormAct(inputs, slices), Conv(inputs, outputs, 3, slices, through_plane)
        self.norm2, self.conv2 = NormAct(outputs, slices), Conv(outputs, outputs, 3, slices, through_plane)
        self.shortcut = nn.Identity() if inputs == outputs else Conv(inputs, outputs, 1, slices)

    def forward(self, planes: Tensor) -> Tensor:
        return self.shortcut(planes) + self.conv2(self.norm2(self.conv1(self.norm1(planes))))
