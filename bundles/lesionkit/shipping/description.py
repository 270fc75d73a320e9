"""What a trained model takes, read from its own preprocessing: a nested override may differ from the settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from lesionkit.errors import UserError, in_words
from lesionkit.imaging.brain_crop import CropBrainLesiond
from lesionkit.imaging.crop import CropLesiond
from lesionkit.imaging.features.both import BothCropsd
from lesionkit.imaging.features.crop import CropForFeaturesd
from lesionkit.imaging.prostate_crop import CropProstateLesiond
from lesionkit.models import TrainedModel
from lesionkit.networks import feature_input
from lesionkit.spec.covariates import Covariate
from lesionkit.spec.declaration import Declaration
from lesionkit.spec.names import network_name
from torch import Tensor

_MASK_OR_POINT = "`mask`, `point_lps` or `point_ras`"


@dataclass(frozen=True)
class ModelInput:
    sequences: tuple[str, ...]
    boxes: list[tuple[int, ...]]
    """The shape of each crop size, in voxels."""
    crop: str
    """In words."""
    lesion_columns: str

    @classmethod
    def of(cls, model: TrainedModel) -> "ModelInput":
        return cls._of_steps(model.preprocessing().transforms)

    @classmethod
    def _of_steps(cls, steps: Sequence[Any]) -> "ModelInput":
        crop = next((step for step in steps if isinstance(step, CropLesiond | BothCropsd)), None)
        if isinstance(crop, BothCropsd):
            inner = cls._of_steps(crop.network)
            boxes: list[tuple[int, ...]] = [(x, y, 3 * (z + crop.margin)) for x, y, z in inner.boxes]
            return replace(inner, boxes=boxes, crop=f"{inner.crop}, lengthened to hold the lesion's features too")
        if isinstance(crop, CropBrainLesiond):
            words = f"a cube of {in_words(crop.sizes, 'or')} mm round the tumour, in voxels of {crop.voxel_mm:g} mm"
            return cls(crop.keys, crop.boxes, words, _MASK_OR_POINT)
        if isinstance(crop, CropProstateLesiond):
            shape, spacing = (" × ".join(f"{n:g}" for n in numbers) for numbers in (crop.shape, crop.spacing))
            words = f"{shape} voxels of {spacing} mm round the lesion, in the slice plane of {crop.keys[0]}"
            return cls(crop.keys, crop.boxes, words, _MASK_OR_POINT)
        if isinstance(crop, CropForFeaturesd):
            words = "three axial slices through the lesion, between three of its mask and three of its measurements"
            return cls(crop.keys, [feature_input.SHAPE], words, "`mask`" if crop.from_masks else _MASK_OR_POINT)
        raise UserError("To be packed, a model's preprocessing needs one of lesionkit's crops, or a subclass.")

    def examples(self, declaration: Declaration) -> list[dict[str, Tensor]]:
        """The network's inputs by name, for each crop size."""
        generator = torch.Generator().manual_seed(0)
        images = [{"image": torch.rand(1, len(self.sequences), *box, generator=generator)} for box in self.boxes]
        usual = [
            one.trained_levels[0] if one.trained_levels else one.mean + one.spread for one in declaration.covariates
        ]
        return [
            image | ({"covariates": torch.tensor([usual], dtype=torch.float32)} if usual else {}) for image in images
        ]


def task_in_words(model: TrainedModel, metadata: Mapping[str, Any]) -> str:
    """The bundle's own task, unless the model has other classes."""
    usual = list(metadata["network_data_format"]["outputs"]["pred"]["channel_def"].values())
    return metadata["task"] if model.classes in ([], usual) else f"Class of a lesion: {in_words(model.classes, 'or')}"


def inputs_in_words(declaration: Declaration) -> str:
    optional = declaration.optional_sequences
    text = f"the MRI sequence(s) {in_words(declaration.sequences)}"
    text += f" ({in_words(optional)} may be absent)" if optional else ""
    return text + (f" and the covariate(s) {in_words(declaration.covariate_names)}" if declaration.covariates else "")


def covariate_in_words(covariate: Covariate) -> str:
    """As the network takes it."""
    codes = ", ".join(f"{place} for {covariate.levels[place]}" for place in covariate.trained_levels)
    return f"{covariate.name}: {codes or 'the number itself'}"


def summary(model: TrainedModel, task: str) -> str:
    return f"{task}, from {inputs_in_words(model.declaration)}, with the network {network_name(model.record.network)}."
