"""A case between loading and cropping."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lesionkit.errors import UserError
from lesionkit.imaging.facts import Facts
from lesionkit.imaging.lesion import Lesion, locate_lesion
from lesionkit.imaging.loading import as_volume
from lesionkit.imaging.volume import Volume
from monai.data import MetaTensor


@dataclass
class Scene:
    """What `Prepared` hands to the crop, under `scene`."""

    lesion: Lesion
    as_read: Mapping[str, Volume]
    facts: Facts = field(default_factory=Facts)
    notes: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)


def scene_of(data: Mapping[str, Any], scans: Mapping[str, Volume]) -> Scene:
    return data.get("scene") or Scene(locate_lesion(data), scans)


def sequences_in(data: Mapping[str, Any], keys: Sequence[str], optional: Sequence[str]) -> dict[str, Volume]:
    """Those that are there, in the order of `keys`, each in nearest-RAS order."""
    given = {key: data.get(key) for key in keys}
    if keys[0] not in data and isinstance(data.get("image"), MetaTensor):
        given[keys[0]] = data["image"]  # MONAI Deploy calls its first input `image`.
    absent = [key for key, image in given.items() if image is None]
    if missing := absent if len(absent) == len(given) else [key for key in absent if key not in optional]:
        raise UserError(f"the sequence(s) {', '.join(missing)} are missing")
    return {key: as_volume(image, key).canonical() for key, image in given.items() if image is not None}
