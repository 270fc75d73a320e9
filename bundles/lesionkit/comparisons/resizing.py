"""Linear resizing as a product with weights, so that each crop of a padded batch can have a size of its own."""

import torch
from torch import Tensor


def linear_weights(positions: Tensor, count: int) -> Tensor:
    """(…) positions to (…, count) weights on `count` samples, which lie at 0, 1, 2, …"""
    return (1 - (positions[..., None] - torch.arange(count, device=positions.device)).abs()).clamp_min(0)


def source_positions(indices: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """Where each index of an axis of length `target` falls on one of length `source`, as in `interpolate`."""
    return torch.minimum(((indices + 0.5) * source / target - 0.5).clamp_min(0), source - 1.0)


def along_axes(volumes: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    """Apply (batch, new, old) weights to the three axes of (batch, channels, x, y, z)."""
    volumes = torch.einsum("bcxyz,bkz->bcxyk", volumes, z)
    volumes = torch.einsum("bcxyk,bjy->bcxjk", volumes, y)
    return torch.einsum("bcxjk,bix->bcijk", volumes, x)
