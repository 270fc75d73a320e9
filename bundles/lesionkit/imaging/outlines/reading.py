"""Reading what says where the lesion is, in any form, as a plain mask and a point."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging import dicom
from lesionkit.imaging.formats import is_dicom_path, read_channels, readable
from lesionkit.imaging.outlines.choice import chosen_mask
from lesionkit.imaging.outlines.dicom_seg import seg_segments
from lesionkit.imaging.outlines.markups import marked_point
from lesionkit.imaging.outlines.one_hot import merged_channels
from lesionkit.imaging.outlines.rtstruct import rtstruct_segments
from lesionkit.imaging.outlines.segment import Segment
from lesionkit.imaging.outlines.slicer import segment_places, slicer_segments
from lesionkit.imaging.points import given_point, one_point
from lesionkit.imaging.text_headers import nrrd_fields
from lesionkit.imaging.volume import Volume
from lesionkit.spec.declaration import POINT_COLUMNS, is_markups


def with_marked_point(data: Mapping[str, Any]) -> dict[str, Any]:
    """With `point_ras` in place of any file of markups. With no mask, `mask_value` chooses among its points."""
    files = {key: data[key] for key in ("mask", *POINT_COLUMNS) if is_markups(data.get(key))}
    result = {key: value for key, value in data.items() if key not in files}
    if not files:
        return result
    label = None if result.get("mask") is not None else result.pop("mask_value", None)
    points = {key: marked_point(Path(file), label) for key, file in files.items()}
    if (typed := given_point(result)) is not None:
        points["the point that was typed"] = typed
    return {key: value for key, value in result.items() if key not in POINT_COLUMNS} | {"point_ras": one_point(points)}


def read_mask(
    source: str | Path, scans: Mapping[str, Volume], mask_value: Any = None, point: np.ndarray | None = None
) -> tuple[Volume, Any]:
    """The mask, and what is left to apply of `mask_value`: segments and channels are chosen here, and labels later."""
    path = Path(source)
    with readable(path):
        if is_dicom_path(path) and (segments := _dicom_segments(path, scans)) is not None:
            return chosen_mask(str(path), segments, mask_value, point), None
        stack = read_channels(path)
        if segment_places(fields := nrrd_fields(path)):
            return chosen_mask(str(path), slicer_segments(stack, fields), mask_value, point), None
        if stack.data.ndim > 3:
            return merged_channels(stack, mask_value, scans.values()), None
        return stack, mask_value


def _dicom_segments(path: Path, scans: Mapping[str, Volume]) -> list[Segment] | None:
    """Archives put each outline in a folder of its own. None for a mask that is stored as a series of images."""
    outlines = list(dicom.outlines_among(sorted(path.iterdir()) if path.is_dir() else [path]))
    if len(outlines) > 1:
        raise UserError(f"{path} holds several outlines: {', '.join(file.name for file, *_ in outlines)}. Name one")
    if not outlines:
        return None
    file, kind, header = outlines[0]
    with dicom.reading(file):
        return (seg_segments if kind == "SEG" else rtstruct_segments)(file, header, scans)
