"""The segments that a viewer makes, and what it may submit as a mask."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.formats import read_channels
from lesionkit.imaging.outlines.nesting import names_no_lesion
from lesionkit.imaging.outlines.reading import read_mask
from lesionkit.imaging.outlines.slicer import segment_places, slicer_segments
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


def require_lesion_alone(label: Path, segments: object, ours: Collection[str]) -> None:
    """Slicer submits all its segments, and they would take the place of the case's mask. `ours` are the lesion's."""
    if not _names(segments):
        return
    drawn = _drawn_names(label, segments)
    if not drawn:
        raise UserError(f"Nothing is drawn, so nothing was stored. Draw in the segment {LESION}, and submit again.")
    codes = [name for name in drawn if _CODE.fullmatch(name)]
    if codes and (codes == drawn or not submitted_value(label, segments)):
        raise UserError("The code map is no mask, so nothing was stored. Remove the code_ segments, and submit again.")
    if organs := [name for name in drawn if name not in ours and names_no_lesion(name)]:
        raise UserError(
            f"{', '.join(organs)} would count as the lesion, so nothing was stored. Remove or rename that segment, "
            "and submit again."
        )


def _drawn_names(label: Path, segments: object) -> list[str]:
    """In a label map, the segments are numbered in their order. A value that the list lacks has no name."""
    if segment_places(fields := nrrd_fields(label)):
        return [one.name for one in slicer_segments(read_channels(label), fields) if one.voxels]
    data, names = read_mask(label, {})[0].data, dict(enumerate(_names(segments), start=1))
    return [names.get(value, "") for value in np.unique(data[data > 0]).tolist()]


def _names(segments: object) -> list[str]:
    return [str(one.get("name")) for one in segments if isinstance(one, dict)] if isinstance(segments, list) else []
