"""What in a mask is lesion. Zero, negative and NaN voxels never are, unless `mask_value` names them."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.mask_kinds import MAX_SMALL_LABEL, full_scale, has_solid_levels, is_scan
from lesionkit.imaging.volume import Grid, Volume
from scipy import ndimage

_ZERO = 1e-4
_MAX_SHARE = 0.6  # A ball fills 52% of its own box.
_WHOLE = 0.05  # Stored with a slope, the label 2 reads back as 1.992.


def label_map(mask: Volume) -> Volume:
    """The labels in `mask` on a background of 0, cut to their box. A mask without sharp edges gets the one label 1."""
    labels = _labels(mask)[0]
    _require_background(replace(labels, data=labels.data > 0), mask, None)
    return labels


def lesion_voxels(mask: Volume, mask_value: Any = None, scan: Grid | None = None) -> Volume:
    """True where `mask` is lesion, cut to that box. Given its `scan`, a mask may be a small box that is all lesion."""
    wanted = mask_values(mask_value)
    if wanted and max(wanted) <= 0:
        labels, soft_value = replace(mask, data=mask.data.round(1)), None
    else:
        labels, soft_value = _labels(mask)
    if soft_value and wanted not in ((), (soft_value,)):
        raise UserError(
            f"the mask {mask.name} was interpolated or holds probabilities, so mask_value {mask_value} cannot be told "
            "from the values round it. Resample it by nearest neighbour, or leave mask_value out"
        )
    if soft_value or not wanted:
        selected = labels.data > 0
    else:
        selected = np.logical_or.reduce([np.abs(labels.data - np.float32(value)) < 1e-3 for value in wanted])
    if not selected.any():
        found = ", ".join(f"{value:g}" for value in np.unique(labels.data[labels.data > 0])[:20]) or "none"
        missing = f"has no voxel of value {mask_value} (its labels: {found})" if wanted else "is empty"
        raise UserError(f"the mask {mask.name} {missing}")
    lesion = bounded(replace(labels, data=selected))
    _require_background(lesion, mask, scan)
    return lesion


def mask_values(given: Any) -> tuple[float, ...]:
    """From a number, a list, or text such as `2.0`, `1,2`, `1 2` or `[1, 2]`."""
    if given is None:
        return ()
    text = re.sub(r"^(\d+),0$", r"\1", str(given if np.isscalar(given) else np.ravel(given).tolist()).strip())
    try:
        values = tuple(
            float(part) for part in re.findall(r"""[^\s,;|+&\[\](){}'"]+""", text.lower().replace("e+", "e"))
        )
    except ValueError:
        values = ()
    if not values or not np.isfinite(values).all() or (len(values) > 1 and min(values) <= 0):
        raise UserError(
            "this mask has no named segments, so mask_value must be a number, or several above 0 such as 1,2,4, "
            f"not {given!r}"
        )
    return tuple(sorted(set(values)))


def bounded(mask: Volume, inside: np.ndarray | None = None) -> Volume:
    """A view of the box round the voxels that are set in `mask`, or in `inside`. With none, of its first voxel."""
    inside = mask.data if inside is None else inside
    box = [slice(None)] * 3
    for axis in np.argsort(np.abs(inside.strides))[::-1]:
        filled = np.flatnonzero(inside[tuple(box)].any(axis=tuple(other for other in range(3) if other != axis)))
        box[axis] = slice(filled[0], filled[-1] + 1) if len(filled) else slice(0, 1)
    data = mask.data[tuple(box)]
    return replace(mask, data=data, affine=mask.grid.part([side.start for side in box], data.shape).affine)


def _labels(mask: Volume) -> tuple[Volume, float | None]:
    """Also, if it had to be thresholded, the value that stood for lesion: NaN where there were several."""
    floating = mask.data.dtype.kind == "f"
    box = bounded(mask, mask.data > (_ZERO if floating else 0))
    data = np.where((box.data > (_ZERO if floating else 0)) & np.isfinite(box.data), box.data, box.data.dtype.type(0))
    if floating and data.max() > 0.5 and np.abs(data - (whole := np.rint(data))).max() <= _WHOLE:
        data, floating = whole, False
    if (not floating and data.max() <= MAX_SMALL_LABEL) or has_solid_levels(data):
        return replace(box, data=data), None
    if is_scan(mask.data):
        raise UserError(f"{mask.name} is not a mask: its values vary from voxel to voxel, as a scan's do")
    if scale := full_scale(float(data.max())):
        lesion, rule = data >= scale / 2, f"{scale / 2:.3g}, half its range"
    else:
        lesion, rule = _inside_edges(data), "half the height of its edge"
    note = f"the mask {mask.name} was interpolated or holds probabilities, so it was thresholded at {rule}"
    return replace(box, data=lesion.astype(np.uint8), notes=(*mask.notes, note)), scale or np.nan


def _inside_edges(data: np.ndarray) -> np.ndarray:
    """For an interpolated label map. Half the range of 1, 2 and 4 would lose the 1, so each edge has its own half."""
    labelled = data >= 0.5
    rim = labelled & ~ndimage.binary_erosion(labelled)
    return labelled & ~(rim & (data < ndimage.maximum_filter(data, 3) / 2.2))


def _require_background(lesion: Volume, mask: Volume, scan: Grid | None) -> None:
    """A lesion neither fills its image nor lies in most of its corners, unless that was cut to the lesion's box."""
    share = np.count_nonzero(lesion.data) / mask.data.size
    in_corners = lesion.at(mask.grid.corners).sum() > 4
    if scan is not None and mask.grid.volume_ml < scan.volume_ml / 4:
        inverted_or_full = in_corners and (share < 1 or mask.data.min() < mask.data.max())
    else:
        inverted_or_full = in_corners or share > _MAX_SHARE
    if inverted_or_full:
        raise UserError(
            f"{mask.name} is not a mask of a lesion: it marks {share:.0%} of its image. "
            "If its background is not 0, give the lesion's value as mask_value"
        )
