"""Batched operations on (batch, channel, x, y, z), with one set of parameters a crop.

None of them copies from the host or waits for the device, so they can run inside a CUDA graph.
"""

from collections.abc import Sequence

import torch
from lesionkit.compute.cpu_kernels import onednn_is_faster, product
from torch import Tensor
from torch.nn import functional


def uniform(like: Tensor, low: float, high: float, *shape: int) -> Tensor:
    """A draw of `shape` for each crop of `like`."""
    return torch.empty((len(like), *shape), device=like.device).uniform_(low, high)


def per_crop(values: Tensor, images: Tensor) -> Tensor:
    return values.to(images.dtype).view(-1, 1, 1, 1, 1)


def signs(flipped: Tensor) -> Tensor:
    return 1 - 2 * flipped.float()


def rotation_2d(angles: Tensor) -> Tensor:
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([cos, -sin, sin, cos], dim=-1).unflatten(-1, (2, 2))


def rotation_3d(angles: Tensor) -> Tensor:
    """(batch, 3) radians to matrices that turn about x, then y, then z."""
    (cx, cy, cz), (sx, sy, sz) = angles.cos().unbind(1), angles.sin().unbind(1)
    rows = [
        [cy * cz, sx * sy * cz - cx * sz, cx * sy * cz + sx * sz],
        [cy * sz, sx * sy * sz + cx * cz, cx * sy * sz - sx * cz],
        [-sy, sx * cy, cx * cy],
    ]
    return torch.stack([entry for row in rows for entry in row], dim=1).view(-1, 3, 3)


def _offsets(side: int, like: Tensor) -> Tensor:
    return torch.arange(side, device=like.device) - (side - 1) / 2


def _is_worth_a_loop(images: Tensor) -> bool:
    return images.is_cpu and min(images.shape[2:]) >= 32


def warp(images: Tensor, matrices: Tensor) -> Tensor:
    """Give the voxel at offset p from the centre the value found at `matrix @ p`, linearly interpolated."""
    if _is_worth_a_loop(images):
        return _warp_by_planes(images, matrices)
    return _warp_whole(images, matrices)


def _warp_whole(images: Tensor, matrices: Tensor) -> Tensor:
    sides = images.shape[2:]
    # grid_sample wants z, y, x, each from -1 to 1.
    scaled = torch.stack([matrices[:, axis] * (2 / sides[axis]) for axis in (2, 1, 0)], dim=-1)
    x, y, z = (_offsets(side, images)[:, None] * scaled[:, None, axis] for axis, side in enumerate(sides))
    planes = (x[:, :, None] + y[:, None]).to(images.dtype)
    return _sampled(images, planes[:, :, :, None] + z[:, None, None].to(images.dtype))


def _warp_by_planes(images: Tensor, matrices: Tensor) -> Tensor:
    """On a CPU, only the 2D sampler is vectorised. So lay the x-planes end to end, and blend the two nearest."""
    channels, width, height, depth = images.shape[1:]
    result, grid = torch.empty_like(images), images.new_empty((2, width, height, depth, 2))
    for crop, matrix, warped in zip(images, matrices, result, strict=True):
        x, y, z = (_positions(row, crop.shape[1:], side) for row, side in zip(matrix, crop.shape[1:], strict=True))
        planes = torch.stack([x.floor(), x.ceil()])
        x -= planes[0]
        rows = planes.mul_(height).add_(y.add_(0.5)).mul_(2 / (width * height)).sub_(1)
        torch.complex(z.add_(0.5).mul_(2 / depth).sub_(1), rows, out=torch.view_as_complex(grid))  # Interleaves them.
        sheet = crop.reshape(1, channels, -1, depth).expand(2 * width, -1, -1, -1)  # Threads share out the batch.
        below, above = _sampled(sheet, grid.flatten(0, 1)).chunk(2)
        torch.lerp(below, above, x[:, None], out=warped.transpose(0, 1))
    return result


def _positions(row: Tensor, sides: Sequence[int], side: int) -> Tensor:
    """For every voxel, its index on an axis of length `side` under that axis's `row` of a matrix."""
    x, y, z = (_offsets(count, row) * weight for count, weight in zip(sides, row, strict=True))
    return ((x[:, None] + y + (side - 1) / 2)[..., None] + z).clamp_(0, side - 1)


def _sampled(images: Tensor, grid: Tensor) -> Tensor:
    """In half precision, a sample is misplaced by about a hundredth of a voxel."""
    return functional.grid_sample(images, grid.to(images.dtype), padding_mode="border", align_corners=False)


def warp_in_plane(images: Tensor, matrices: Tensor, shifts: Tensor | None = None) -> Tensor:
    """`warp` of every slice by (batch, 2, 2) matrices, and `shifts` in voxels: (batch, x or 1, y or 1, 2)."""
    sides = images.shape[2:4]
    scaled = torch.stack([matrices[:, axis] * (2 / sides[axis]) for axis in (1, 0)], dim=-1)
    x, y = (_offsets(side, images)[:, None] * scaled[:, None, axis] for axis, side in enumerate(sides))
    grid = x[:, :, None] + y[:, None]
    if shifts is not None:
        grid = grid + torch.stack([shifts[..., axis] * (2 / sides[axis]) for axis in (1, 0)], dim=-1)
    planes = images.movedim(-1, 2).flatten(1, 2)
    warped = _sampled(planes, grid)
    return warped.unflatten(1, (images.shape[1], -1)).movedim(2, -1)


def gaussian_matrices(sigmas: Tensor, side: int, radius: int | None = None) -> Tensor:
    """(batch, side, side) matrices that blur one axis. Rows sum to 1, so edges do not darken."""
    steps = torch.arange(side, device=sigmas.device)
    distances = (steps[:, None] - steps).abs()
    weights = (-0.5 * (distances / sigmas.view(-1, 1, 1).clamp_min(1e-3)).square()).clamp_min(-20).exp()
    weights = weights * (weights > 1e-6)
    if radius is not None:
        weights = weights * (distances <= radius)
    return weights / weights.sum(dim=-1, keepdim=True)


def blur(images: Tensor, sigmas: Tensor, radius: int | None = None) -> Tensor:
    """Gaussian blur as three matrix products. `sigmas` is (batch, 3), in voxels."""
    batch, channels, width, height, depth = images.shape
    along_x, along_y, along_z = (
        gaussian_matrices(sigmas[:, axis], side, radius).to(images.dtype) for axis, side in enumerate(images.shape[2:])
    )
    if _is_worth_a_loop(images) and onednn_is_faster() and not images.requires_grad:
        return _blur_by_channels(images, along_z, along_y, along_x)
    result = images.reshape(batch, -1, depth) @ along_z.mT
    result = along_y[:, None] @ result.view(batch, -1, height, depth)
    result = along_x[:, None] @ result.view(batch, channels, width, -1)
    return result.view(images.shape)


@torch.no_grad()
def _blur_by_channels(images: Tensor, *last_axis_first: Tensor) -> Tensor:
    """Each product brings the axis that it blurred to the front, so three leave them as they were."""
    result = images.new_empty(images.shape)
    for crop, blurred, *matrices in zip(images, result, *last_axis_first, strict=True):
        for channel, target in zip(crop, blurred, strict=True):
            for matrix in matrices:
                channel = product(matrix, channel.reshape(-1, len(matrix)).contiguous())
            target.copy_(channel.view(target.shape))
    return result


def gamma(images: Tensor, exponents: Tensor) -> Tensor:
    """Noise makes some values negative: they keep their sign."""
    return images.abs().pow_(per_crop(exponents, images)).copysign_(images)
