"""What a segmentation bundle's metadata says that it takes and gives."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lesionkit.cohort.columns import column_name
from lesionkit.errors import UserError
from lesionkit.files import read_json

_LESION = re.compile(
    r"tumou?r|lesion|cancer|carcinoma|glioma|metasta|edema|necro|enhanc|foreground|\b(wt|tc|et|ed|ncr|netc|snfh|gtv)\b"
)
_BRAIN = re.compile(r"brain|brats|glio|cerebr|meningi|flair")
_VOXEL = re.compile(r"(\d+(?:\.\d+)?)\s*[x×]\s*(\d+(?:\.\d+)?)\s*[x×]\s*(\d+(?:\.\d+)?)\s*mm")


@dataclass(frozen=True)
class Description:
    sequences: tuple[str, ...]
    """In the order of the input's channels, spelt as a manifest's columns."""
    outputs: tuple[str, ...]
    """The name of each channel of the output, in lower case."""
    voxel_mm: tuple[float, ...] | None
    of_brain: bool

    @property
    def has_background(self) -> bool:
        return self.outputs[0] == "background"

    @property
    def lesion_channels(self) -> list[int]:
        return [index for index, name in enumerate(self.outputs) if _LESION.search(name.replace("_", " "))]

    @property
    def marks_lesions_alone(self) -> bool:
        return len(self.lesion_channels) + self.has_background == len(self.outputs)


def describe(folder: Path) -> Description:
    path = folder / "configs" / "metadata.json"
    if not path.is_file():
        raise UserError(f"The segmenter {folder} is not the folder of a MONAI bundle: it has no configs/metadata.json.")
    metadata = read_json(path)
    sequences = tuple(map(column_name, _channels(metadata, "inputs", "image", path)))
    if len(set(sequences)) < len(sequences):
        raise UserError(f"{path} gives two input channels the same name: {', '.join(sequences)}.")
    outputs = tuple(name.strip().lower() for name in _channels(metadata, "outputs", "pred", path))
    stated = _VOXEL.search(str(metadata.get("image_classes", "")).lower())
    voxel_mm = tuple(map(float, stated.groups())) if stated else None
    about = " ".join([*sequences, *(str(metadata.get(key, "")) for key in ("name", "task", "description"))])
    description = Description(sequences, outputs, voxel_mm, bool(_BRAIN.search(about.lower())))
    if not description.lesion_channels:
        raise UserError(
            f"The segmenter's outputs are {', '.join(outputs)}, and none is named as a lesion. If one is, "
            f"put the word lesion in its name, in the channel_def of {path}."
        )
    return description


def _channels(metadata: Any, side: str, key: str, path: Path) -> list[str]:
    try:
        entry: Mapping[str, Any] = metadata["network_data_format"][side][key]
        count = max(len(entry["channel_def"]), int(entry.get("num_channels", 1)), 1)
        return [str(entry["channel_def"][str(index)]) for index in range(count)]
    except (KeyError, TypeError, ValueError):
        raise UserError(
            f"{path} does not name each channel of the segmenter, so they cannot be matched. "
            f'Give network_data_format.{side}.{key} a channel_def such as {{"0": "…", "1": "…"}}.'
        ) from None
