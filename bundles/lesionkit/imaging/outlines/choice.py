"""From the segments of a file to the mask of one lesion."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.outlines.names import listed, named_by
from lesionkit.imaging.outlines.nesting import names_lesion, names_no_lesion, nest
from lesionkit.imaging.outlines.segment import Segment, joined
from lesionkit.imaging.points import POINT_REACH_MM
from lesionkit.imaging.volume import Volume
from nibabel.affines import apply_affine


def chosen_mask(file: str, segments: Sequence[Segment], mask_value: Any, point: np.ndarray | None) -> Volume:
    """Segments without names are as the labels of a label map, which are all lesion unless some are chosen."""
    is_doubtful = False
    if mask_value is not None:
        chosen = named_by(mask_value, segments, file)
    elif len(segments) < 2 or not any(segment.name for segment in segments):
        chosen, is_doubtful = list(segments), any(names_no_lesion(one.name) for one in segments)
    else:
        chosen = _one_lesion(file, segments, point)
        is_doubtful = not all(names_lesion(one.name) for one in chosen)
    if not (parts := [segment.voxels for segment in chosen if segment.voxels]):
        raise UserError(f"the mask {file} is empty" + (f" in its segment(s) {listed(chosen)}" if chosen else ""))
    mask = joined(parts)
    doubt = f"{listed(chosen)} of {file} was taken as the lesion. Give mask_value to choose or confirm"
    return replace(mask, notes=(*mask.notes, doubt)) if is_doubtful else mask


def _one_lesion(file: str, segments: Sequence[Segment], point: np.ndarray | None) -> list[Segment]:
    if found := _as_one(segments):
        return found
    if not any(segment.voxels for segment in segments):
        return list(segments)
    if point is not None and (found := _as_one([one for one in segments if _may_be_at(point, one)])):
        return found
    raise UserError(
        f"{file} has several segments, which are not the parts of one lesion: {listed(segments)}. "
        "Give the lesion's name or number as mask_value"
    )


def _as_one(segments: Sequence[Segment]) -> list[Segment]:
    if any(names_no_lesion(segment.name) and segment.voxels for segment in segments):
        return []
    drawn = [segment for segment in segments if segment.voxels]
    if len(drawn) == 1 and not names_lesion(drawn[0].name) and any(names_lesion(one.name) for one in segments):
        return []  # The lesion's own segment was left empty.
    return drawn if len(drawn) < 2 or nest(drawn) else []


def _may_be_at(point: np.ndarray, segment: Segment) -> bool:
    if names_no_lesion(segment.name) or not (voxels := segment.voxels):
        return False
    positions = apply_affine(voxels.affine, np.argwhere(voxels.data))
    return bool(np.linalg.norm(positions - point, axis=1).min() <= POINT_REACH_MM)
