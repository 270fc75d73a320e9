"""The segments that a viewer makes, and what it may submit as a mask."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.outlines.reading import read_mask
from lesionkit.imaging.outlines.slicer import segment_places
from lesionkit.imaging.text_headers import nrrd_fields

from tools.monai_label.served_bundle import ServedBundle

LESION = "lesion"
SUBMITTED_SEGMENTS = "label_info"
"""In a label's info, where 3D Slicer lists the segments that it exported."""
_CODE = re.compile(r"code_\d+")


def lesion_segments(served: Iterable[ServedBundle]) -> dict[str, int]:
    """The one to draw in, and one for each class of any served model."""
    classes = (name for bundle in served for run in bundle.runs() for name in bundle.model(run).classes)
    return {name: value for value, name in enumerate(dict.fromkeys([LESION, *classes]), start=1)}


def code_segments(codes: int) -> dict[str, int]:
    """Label 0 is what lies outside the crop."""
    return {f"code_{code}": code + 1 for code in range(codes)}


def submitted_value(label: Path, segments: object) -> str | None:
    """The `mask_value` of what Slicer submitted. A .seg.nrrd names its segments, and in a label map all count."""
    if not segment_places(nrrd_fields(label)):
        return None
    return ",".join(name for name in _names(segments) if not _CODE.fullmatch(name)) or None


def require_lesion_alone(label: Path, info: Mapping[str, Any]) -> None:
    """Slicer submits all its segments, numbered in their order, and they would take the place of the case's mask."""
    if not (names := _names(segments := info.get(SUBMITTED_SEGMENTS))):
        return
    mask_value = submitted_value(label, segments)
    data = read_mask(label, {}, mask_value)[0].data
    if not data.any():
        raise UserError(f"Nothing is drawn, so nothing was stored. Draw in the segment {LESION}, and submit again.")
    codes = [value for value, name in enumerate(names, start=1) if _CODE.fullmatch(name)]
    if not mask_value and np.isin(data[data > 0], codes).any():
        raise UserError("The code map is no mask, so nothing was stored. Remove the code_ segments, and submit again.")


def _names(segments: object) -> list[str]:
    return [str(one.get("name")) for one in segments if isinstance(one, dict)] if isinstance(segments, list) else []
