"""The segments that a viewer makes, and what it may submit as a mask."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.loading import read_volume

from tools.monai_label.served_bundle import ServedBundle

LESION = "lesion"
SUBMITTED_SEGMENTS = "label_info"
"""In a label's info, where 3D Slicer lists the segments that it exported."""


def lesion_segments(served: Iterable[ServedBundle]) -> dict[str, int]:
    """The one to draw in, and one for each class of any served model."""
    classes = (name for bundle in served for run in bundle.runs() for name in bundle.model(run).classes)
    return {name: value for value, name in enumerate(dict.fromkeys([LESION, *classes]), start=1)}


def code_segments(codes: int) -> dict[str, int]:
    """Label 0 is what lies outside the crop."""
    return {f"code_{code}": code + 1 for code in range(codes)}


def require_lesion_alone(label: Path, info: Mapping[str, Any]) -> None:
    """Slicer submits all its segments, numbered in their order, and they would take the place of the case's mask."""
    segments = info.get(SUBMITTED_SEGMENTS)
    if not isinstance(segments, list) or label.name.endswith(".seg.nrrd"):
        return
    names = {value: str(one.get("name")) for value, one in enumerate(segments, start=1) if isinstance(one, dict)}
    data = read_volume(label).data
    if not data.any():
        raise UserError(f"Nothing is drawn, so nothing was stored. Draw in the segment {LESION}, and submit again.")
    if any(re.fullmatch(r"code_\d+", names.get(value, "")) for value in np.unique(data[data > 0]).tolist()):
        raise UserError("The code map is no mask, so nothing was stored. Remove the code_ segments, and submit again.")
