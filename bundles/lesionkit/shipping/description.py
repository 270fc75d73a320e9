"""What a trained model takes, read from its own preprocessing: a nested override may differ from the settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lesionkit.errors import UserError
from lesionkit.imaging.brain_crop import CropBrainLesiond
from lesionkit.imaging.crop import CropLesiond
from lesionkit.imaging.prostate_crop import CropProstateLesiond
from lesionkit.models import TrainedModel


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
        crop = next((step for step in model.preprocessing().transforms if isinstance(step, CropLesiond)), None)
        if isinstance(crop, CropBrainLesiond):
            boxes: list[tuple[int, ...]] = [(round(size / crop.voxel_mm),) * 3 for size in crop.sizes]
            words = f"a cube of {in_words(crop.sizes, 'or')} mm round the tumour, in voxels of {crop.voxel_mm:g} mm"
            return cls(crop.keys, boxes, words, "`mask`")
        if isinstance(crop, CropProstateLesiond):
            shape, spacing = (" × ".join(f"{n:g}" for n in numbers) for numbers in (crop.shape, crop.spacing))
            words = f"{shape} voxels of {spacing} mm round the lesion, in the slice plane of {crop.keys[0]}"
            return cls(crop.keys, [crop.shape], words, "`mask`, `point_lps` or `point_ras`")
        raise UserError("To be packed, a model's preprocessing needs the brain or the prostate crop, or a subclass.")

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [(1, len(self.sequences), *box) for box in self.boxes]


def in_words(items: tuple | list, last: str = "and") -> str:
    *others, final = map(str, items)
    return f"{', '.join(others)} {last} {final}" if others else final


def task_in_words(model: TrainedModel, metadata: Mapping[str, Any]) -> str:
    """The bundle's own task, unless the model has other classes."""
    usual = list(metadata["network_data_format"]["outputs"]["pred"]["channel_def"].values())
    return metadata["task"] if model.classes in ([], usual) else f"Class of a lesion: {in_words(model.classes, 'or')}"


def network_name(model: TrainedModel) -> str:
    spec = model.record["network"]
    return str(spec.get("members", [spec])[0]["_target_"]).rpartition(".")[2]


def summary(model: TrainedModel, task: str) -> str:
    sequences = in_words(ModelInput.of(model).sequences)
    return f"{task}, from the MRI sequence(s) {sequences}, with the network {network_name(model)}."
