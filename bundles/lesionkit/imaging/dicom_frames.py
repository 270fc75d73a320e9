"""Where DICOM frames lie. They are stacked by their stated positions alone, whichever files they came in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.volume import LPS_TO_RAS, Grid

_SAME_POSITION_MM = 0.01
_ROUNDING_MM = 0.15  # Some archives round positions to a tenth of a mm.
OFF_GRID_VOXELS = 0.3


@dataclass(frozen=True, eq=False)
class Frame:
    name: str
    shape: tuple[int, int]
    origin: np.ndarray
    steps: np.ndarray
    """From one pixel to the next along a row, and down a column, as two columns. Like `origin`, in LPS mm."""
    slope: float
    intercept: float


def frames_of(file: Path, header: Any) -> list[Frame]:
    if "MOSAIC" in (header.get("ImageType") or ()):
        raise UserError(f"{file} is a Siemens mosaic, with its slices tiled in one picture. Convert it with dcm2niix")
    if not str(header.get("PhotometricInterpretation") or "MONOCHROME2").startswith("MONOCHROME"):
        raise UserError(f"{file} is a colour picture, not a scan")
    count = int(header.get("NumberOfFrames") or 1)
    groups = frame_groups(header)
    if len(groups) != count:
        raise UserError(
            f"{file} has {count} frames, but its PerFrameFunctionalGroupsSequence gives the position of "
            f"{sum(map(bool, groups))}"
        )
    return [
        _frame(f"frame {number} of {file}" if count > 1 else str(file), header, own)
        for number, own in enumerate(groups, start=1)
    ]


def frame_groups(header: Any) -> Sequence[Any]:
    return header.get("PerFrameFunctionalGroupsSequence") or [{}]


def stated_in(own: Any, header: Any, sequence: str, keyword: str) -> Any:
    """The value in a frame's `own` group, or else the one that all frames share, or else that of a classic slice."""
    groups = (own, *(header.get("SharedFunctionalGroupsSequence") or ()))
    places = [*(item for group in groups for item in group.get(sequence) or ()), header]
    return next((value for place in places if (value := place.get(keyword)) not in (None, "")), None)


def _frame(name: str, header: Any, own: Any) -> Frame:
    stated = partial(stated_in, own, header)

    def numbers(what: str, sequence: str, keyword: str, count: int) -> np.ndarray:
        values = np.array(stated(sequence, keyword), float)
        if values.shape != (count,) or not np.isfinite(values).all():
            raise UserError(f"{name} does not state its {what} ({keyword}), so it cannot be placed")
        return values

    spacing = numbers("pixel spacing", "PixelMeasuresSequence", "PixelSpacing", 2)
    row, column = numbers("orientation", "PlaneOrientationSequence", "ImageOrientationPatient", 6).reshape(2, 3)
    origin = numbers("position", "PlanePositionSequence", "ImagePositionPatient", 3)
    if spacing.min() <= 0:
        raise UserError(f"{name} has no usable pixel spacing: its PixelSpacing is {spacing.tolist()}")
    if not np.allclose([row @ row, column @ column, row @ column], [1, 1, 0], atol=0.02):
        raise UserError(f"{name} has no usable orientation: its ImageOrientationPatient is not two perpendicular axes")
    row = _unit(np.cross(column, _unit(np.cross(row, column))))  # The cosines were rounded.
    steps = np.column_stack([row, _unit(column)]) * spacing[::-1]
    slope, intercept = (stated("PixelValueTransformationSequence", f"Rescale{part}") for part in ("Slope", "Intercept"))
    return Frame(name, (header.Columns, header.Rows), origin, steps, float(slope or 1), float(intercept or 0))


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)


def stacked(frames: Sequence[Frame], name: str) -> tuple[Grid, dict[Frame, int]]:
    """The grid that `frames` fill, and each one's place in it. The even lean of a tilted gantry is kept."""
    first = frames[0]
    if len(frames) == 1:
        raise UserError(f"{name} is a single slice, but a 3D volume is needed. Give the folder of its whole series")
    require_alike(frames, name)
    normal = _unit(np.cross(*first.steps.T))
    frames = sorted(frames, key=lambda frame: frame.origin @ normal)
    origins = np.array([frame.origin for frame in frames])
    _require_one_at_each_height(origins @ normal, first.shape, name)
    affine = np.eye(4)
    affine[:3] = np.column_stack([frames[0].steps, (origins[-1] - origins[0]) / (len(frames) - 1), origins[0]])
    _require_in_line(frames, origins, affine[:3, 2], normal, name)
    return Grid(LPS_TO_RAS @ affine, (*first.shape, len(frames))), {frame: index for index, frame in enumerate(frames)}


def require_alike(frames: Sequence[Frame], name: str) -> None:
    first = frames[0]
    for other in frames:
        if other.shape != first.shape or np.abs(other.steps - first.steps).max() > 1e-3:
            raise UserError(f"{name}: {other.name} differs from {first.name} in size, pixel spacing or orientation")


def _require_one_at_each_height(heights: np.ndarray, shape: tuple[int, int], name: str) -> None:
    steps = np.diff(heights)
    if steps.min() < _SAME_POSITION_MM:
        positions = 1 + int((steps >= _SAME_POSITION_MM).sum())
        raise UserError(
            f"{name} has {len(heights)} slices at {positions} positions: it holds several volumes, such as b-values, "
            f"echoes or times, in the shape {(*shape, positions, -(-len(heights) // positions))}, or has slices twice"
        )
    if steps.max() > 1.1 * steps.min():
        gap = int(steps.argmax())
        fault = "a slice missing" if steps.max() > 1.8 * steps.min() else "unevenly spaced slices"
        raise UserError(
            f"{name} has {fault}: there is a gap of {steps[gap]:.1f} mm between the slices at "
            f"{heights[gap]:.1f} and {heights[gap + 1]:.1f} mm, while others are {steps.min():.1f} mm apart"
        )


def _require_in_line(
    frames: Sequence[Frame], origins: np.ndarray, step: np.ndarray, normal: np.ndarray, name: str
) -> None:
    counts = np.arange(len(origins))[:, None]
    errors = origins - origins[0] - counts * step
    if (drift := np.abs(errors @ normal).max()) > max(_ROUNDING_MM, OFF_GRID_VOXELS * (step @ normal)):
        raise UserError(f"{name} has unevenly spaced slices: some lie {drift:.1f} mm from where an even stack has them")
    pixel = np.linalg.norm(frames[0].steps, axis=0).min()
    if np.linalg.norm(np.cross(errors, normal), axis=1).max() > max(_ROUNDING_MM, OFF_GRID_VOXELS * pixel):
        # Medians find the odd one out, even if it is at an end.
        offsets = origins - counts * np.median(np.diff(origins, axis=0), axis=0)
        shifts = np.linalg.norm(np.cross(offsets - np.median(offsets, axis=0), normal), axis=1)
        raise UserError(
            f"{name}: {frames[shifts.argmax()].name} is shifted by {shifts.max():.1f} mm in its plane, "
            "so the slices form no regular grid"
        )
