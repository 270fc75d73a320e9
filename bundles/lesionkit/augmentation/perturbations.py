"""The five perturbations of the robustness test, on crops in [0, 1]."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from lesionkit.augmentation import operations as ops
from lesionkit.files import seed_from
from lesionkit.parallel import in_threads
from torch import Generator, Tensor

NOISE_PERCENTS = (1, 5, 10, 15, 20, 25, 30)
_MOTION_DEGREES, _MOTION_MM = 10.0, 10.0


def _draw(shape: tuple[int, ...], generator: Generator) -> Tensor:
    return torch.rand(shape, generator=generator, device=generator.device)


def gaussian(crop: Tensor, percent: float, generator: Generator, voxel_mm: float) -> Tensor:
    """The standard deviation is `percent` of the full range."""
    return crop + percent / 100 * torch.randn(crop.shape, generator=generator, device=crop.device)


def poisson(crop: Tensor, percent: float, generator: Generator, voxel_mm: float) -> Tensor:
    """The standard deviation is `percent` of the full range at full intensity, and falls with the root of intensity."""
    counts = (100 / percent) ** 2
    return torch.poisson(crop * counts, generator) / counts


def salt_and_pepper(crop: Tensor, percent: float, generator: Generator, voxel_mm: float) -> Tensor:
    """`percent` of the voxels are replaced, half by 0 and half by 1."""
    draw = _draw(crop.shape, generator) * 100
    return torch.where(draw < percent, (draw < percent / 2).to(crop.dtype), crop)


def blur(crop: Tensor, variance: float, generator: Generator, voxel_mm: float) -> Tensor:
    """A 7×7 Gaussian in the plane. `variance` is in voxels squared."""
    return ops.blur(crop, crop.new_tensor([[math.sqrt(variance), math.sqrt(variance), 0]]), radius=3)


def motion(crop: Tensor, movements: float, generator: Generator, voxel_mm: float) -> Tensor:
    """The patient moves in the plane while k-space is filled along y. Its middle comes from the unmoved image."""
    count, lines = int(movements), crop.shape[3]
    angles = (2 * _draw((count,), generator) - 1) * math.radians(_MOTION_DEGREES)
    shifts = (2 * _draw((count, 1, 1, 2), generator) - 1) * _MOTION_MM / voxel_mm
    times = (torch.arange(1, count + 1, device=crop.device) + 0.6 * _draw((count,), generator) - 0.3) / (count + 1)
    moved = ops.warp_in_plane(crop.expand(count, -1, -1, -1, -1), ops.rotation_2d(angles), shifts)
    spectra = torch.fft.fftshift(torch.fft.fft(torch.cat([crop, moved]), dim=3), dim=3)
    period = torch.bucketize(torch.arange(lines, device=crop.device) / lines, times)
    position = (period - period[lines // 2]) % (count + 1)
    mixed = spectra.gather(0, position.view(1, 1, 1, -1, 1).expand_as(crop))
    return torch.fft.ifft(torch.fft.ifftshift(mixed, dim=3), dim=3).abs()


KINDS: dict[str, tuple[Callable[[Tensor, float, Generator, float], Tensor], tuple[float, ...]]] = {
    "gaussian": (gaussian, NOISE_PERCENTS),
    "poisson": (poisson, NOISE_PERCENTS),
    "salt_and_pepper": (salt_and_pepper, NOISE_PERCENTS),
    "blur": (blur, (0.1, 1.0, 2.0)),
    "motion": (motion, (2,)),
}


@dataclass(frozen=True)
class Perturbation:
    """A crop's draw follows from the seed and the crop itself, so its batch mates and their order do not matter."""

    kind: str
    level: float
    seed: int
    voxel_mm: float

    def __call__(self, images: Tensor) -> Tensor:
        crops = images.split(1)  # On a CPU, torch draws with one core.
        return torch.cat(list(in_threads(self._one, crops) if images.is_cpu else map(self._one, crops)))

    def _one(self, crop: Tensor) -> Tensor:
        content = crop.half().view(torch.int16).sum().item()
        generator = Generator(crop.device).manual_seed(seed_from(self.seed, self.kind, self.level, content))
        return KINDS[self.kind][0](crop, self.level, generator, self.voxel_mm).clamp(0, 1)


def all_perturbations(seed: int, voxel_mm: float) -> Iterator[Perturbation]:
    return (Perturbation(kind, level, seed, voxel_mm) for kind, (_, levels) in KINDS.items() for level in levels)
