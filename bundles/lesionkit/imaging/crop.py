"""What the brain and prostate crops share: from loaded sequences to one scaled, lesion-centred stack."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import torch
from lesionkit.errors import UserError
from lesionkit.imaging.appearance import measure_appearance
from lesionkit.imaging.facts import Facts
from lesionkit.imaging.finishing import middle
from lesionkit.imaging.intensity import scale_to_unit
from lesionkit.imaging.lesion import Lesion
from lesionkit.imaging.quality import fingerprint, require_lesion_in_tissue
from lesionkit.imaging.resample import resample
from lesionkit.imaging.scene import scene_of, sequences_in
from lesionkit.imaging.volume import Grid, Volume
from monai.data import MetaTensor
from monai.transforms import Transform
from nibabel.affines import apply_affine
from torch import Tensor

_POINT_RADIUS_MM = 5.0


@dataclass
class Placement:
    grid: Grid
    """What the network sees."""
    patch: Grid
    """What is sampled: `grid`, or more round it for augmentation to turn into view."""
    crop_size: int | None = None
    notes: list[str] = field(default_factory=list)


class CropLesiond(Transform):
    """Stack the sequences round the lesion in `image`, each scaled to [0, 1], and describe the result in `lesion`.

    A sequence in `fixed_ranges` is scaled between those two values. One of `optional` may be absent, and is then zero.
    Values are rounded to half precision, so a crop from the cache equals a fresh one.
    """

    order = 1
    brain = False

    def __init__(
        self,
        keys: Sequence[str],
        percentiles: Sequence[float],
        optional: Sequence[str] = (),
        fixed_ranges: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        if len(percentiles) != 2 or not 0 <= percentiles[0] < percentiles[1] <= 100:
            raise UserError(f"percentiles must be two rising numbers from 0 to 100, not {percentiles}.")
        self.keys = tuple(keys)
        self.optional, self.fixed_ranges = tuple(optional), dict(fixed_ranges or {})
        self.percentiles = tuple(map(float, percentiles))

    def place(self, volumes: Mapping[str, Volume], lesion: Lesion, extent: float) -> Placement:
        """`volumes` has the sequences that are there, and the first is the reference."""
        raise NotImplementedError

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        volumes = sequences_in(data, self.keys, self.optional)
        scene = scene_of(data, volumes)
        lesion = scene.lesion
        extent = lesion.extent(next(iter(volumes.values())).axes)
        for key, volume in volumes.items():
            require_lesion_in_tissue(key, volume, lesion, extent)
        placement = self.place(volumes, lesion, extent)
        notes = [note for volume in (*volumes.values(), lesion.mask) if volume for note in volume.notes]
        image = torch.zeros((len(self.keys), *placement.patch.shape), dtype=torch.float16)
        present = {key: image[self.keys.index(key)] for key in volumes}
        for key, volume in volumes.items():
            values, holes = resample(volume, placement.patch, self.order)
            if holes:
                notes.append(f"{key} has {holes} NaN or infinite voxel(s) near the lesion, read as background")
            name, limits = f"{key} ({volume.name})", self.fixed_ranges.get(key)
            present[key].copy_(scale_to_unit(values, placement.grid.shape, self.percentiles, name, limits).half())
        for (one, first), (other, second) in combinations(present.items(), 2):
            if torch.equal(first, second):
                raise UserError(f"{one} and {other} are the same image ({volumes[other].name})")
        there = [key in volumes for key in self.keys]
        always = [key for key in volumes if key not in self.optional] or list(volumes)
        facts: Facts = {
            "absent": [key for key in self.keys if key not in volumes],
            "center": lesion.center.tolist(),
            "extent_mm": extent if lesion.mask else None,
            "volume_ml": lesion.volume_ml,
            "crop_size": placement.crop_size,
            "affine": placement.grid.affine.tolist(),
            "shape": list(placement.grid.shape),
            "means": _mean_intensities(image, placement.patch, lesion, there),
            "outline": _middle_slice(lesion, placement.grid),
            "scan": fingerprint(scene.as_read["t2" if "t2" in always else always[0]]),
            "appearance": measure_appearance(
                middle(image, placement.grid.shape).numpy(),
                [volumes.get(key) for key in self.keys],
                None if lesion.mask else lesion.center,
            ),
            "notes": [*notes, *scene.notes, *placement.notes],
            "changes": scene.changes,
        }
        rest = {key: value for key, value in data.items() if key != "scene"}
        return {**rest, "image": self.output(image, placement.patch, volumes, lesion), "lesion": facts | scene.facts}

    def output(self, image: Tensor, grid: Grid, volumes: Mapping[str, Volume], lesion: Lesion) -> MetaTensor:
        return MetaTensor(image, affine=torch.from_numpy(grid.affine))


def _points(grid: Grid) -> np.ndarray:
    return apply_affine(grid.affine, np.moveaxis(np.indices(grid.shape), 0, -1))


def _mean_intensities(image: Tensor, patch: Grid, lesion: Lesion, present: Sequence[bool]) -> list[float]:
    """Each sequence's mean in the lesion, or within 5 mm of a point, on a sample of positions."""
    if lesion.mask is None:
        points = _points(Grid.around(lesion.center, np.eye(3), [1.0] * 3, [11] * 3)).reshape(-1, 3)
        points = points[np.linalg.norm(points - lesion.center, axis=1) <= _POINT_RADIUS_MM]
    else:
        mask = lesion.mask.canonical()
        step = max(1, min(mask.data.shape) // 12)
        points = apply_affine(mask.affine, np.argwhere(mask.data[::step, ::step, ::step]) * step)
    points = np.vstack([points[patch.contains(points)], lesion.center])
    means = [float(Volume(channel, patch.affine).at(points).mean(dtype=float)) for channel in image.numpy()]
    return [mean if there else math.nan for there, mean in zip(present, means, strict=True)]


def _middle_slice(lesion: Lesion, grid: Grid) -> str | None:
    """The mask on the crop's middle axial slice, packed for JSON."""
    if lesion.mask is None:
        return None
    inside = lesion.mask.at(_points(grid.part((0, 0, grid.shape[2] // 2), (*grid.shape[:2], 1))))
    return base64.b64encode(np.packbits(inside.astype(bool)).tobytes()).decode()


def unpack_outline(facts: Facts) -> np.ndarray | None:
    if facts["outline"] is None:
        return None
    width, height = facts["shape"][:2]
    bits = np.unpackbits(np.frombuffer(base64.b64decode(facts["outline"]), np.uint8), count=width * height)
    return bits.reshape(width, height)
