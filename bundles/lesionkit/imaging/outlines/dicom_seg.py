"""DICOM SEG: binary, fractional and label map. Frames are placed by their positions, and those left out are empty."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.belonging import possible_sources
from lesionkit.imaging.dicom import reading, uids_of
from lesionkit.imaging.dicom_frames import OFF_GRID_VOXELS, Frame, frame_groups, frames_of, require_alike, stated_in
from lesionkit.imaging.dicom_pixels import stored_values
from lesionkit.imaging.outlines.planes import even_step, gaps_between, on_slices, slicings, thickness
from lesionkit.imaging.outlines.segment import Segment
from lesionkit.imaging.volume import LPS_TO_RAS, Grid, Volume, require_readable_size
from nibabel.affines import apply_affine, from_matvec


def seg_segments(file: Path, header: Any, scans: Mapping[str, Volume]) -> list[Segment]:
    series = [str(item.get("SeriesInstanceUID") or "") for item in header.get("ReferencedSeriesSequence") or ()]
    uids = uids_of(header).drawn_on(series, [scan.uids for scan in scans.values()])
    sources = possible_sources(str(file), uids, scans).values()
    header.PhotometricInterpretation = "MONOCHROME2"  # A label map may have a palette, which only colours it.
    frames, groups = frames_of(file, header), frame_groups(header)
    require_alike(frames, str(file))
    origins = apply_affine(LPS_TO_RAS, [frame.origin for frame in frames])
    is_source = any(uids.has_series_of(scan.uids) for scan in sources)
    affine = _lattice(file, frames[0], origins, _stated_steps(header), list(sources), is_source)
    places = np.rint(apply_affine(np.linalg.inv(affine), origins)).astype(int)
    pixels, kind = _frame_reader(file, header), header.get("SegmentationType")
    owners = [stated_in(own, header, "SegmentIdentificationSequence", "ReferencedSegmentNumber") for own in groups]
    names = {int(item.SegmentNumber): str(item.get("SegmentLabel") or "").strip() for item in header.SegmentSequence}
    top = int(header.get("MaximumFractionalValue") or 255) if kind == "FRACTIONAL" else 1
    if top > 1 and all(pixels(index).max() <= 1 for index in range(len(frames))):
        top = 1  # Some programs store 0 and 1, whatever scale they state.
    if kind == "LABELMAP":
        names.pop(int(header.get("PixelPaddingValue") or 0), None)
    elif len(names) > 1 and None in owners:
        raise UserError(f"{file} does not say which segment each of its frames belongs to")

    def draw(number: int) -> Volume | None:
        own = [index for index, owner in enumerate(owners) if kind == "LABELMAP" or owner in (number, None)]
        if not own:
            return None
        start = places[own].min(axis=0)
        grid = Grid(affine, ()).part(start, (np.ptp(places[own], axis=0) + np.array([*frames[0].shape, 1])).tolist())
        require_readable_size(file, grid.shape)
        data, soft = np.zeros(grid.shape, bool, order="F"), False
        for index, (x, y, z) in zip(own, places[own] - start, strict=True):
            with reading(file):
                values = pixels(index).T
            soft = soft or (kind == "FRACTIONAL" and bool(((values > 0) & (values < top)).any()))
            inside = values == number if kind == "LABELMAP" else values >= top / 2
            data[x : x + values.shape[0], y : y + values.shape[1], z] |= inside
        notes = (f"the mask {file} holds fractions, so it was thresholded at a half",) if soft else ()
        return Volume(data, grid.affine, str(file), notes, uids=uids)

    return [Segment(number, name, partial(draw, number)) for number, name in names.items()]


def _stated_steps(header: Any) -> list[float]:
    first = frame_groups(header)[0]
    stated = [
        stated_in(first, header, "PixelMeasuresSequence", key) for key in ("SpacingBetweenSlices", "SliceThickness")
    ]
    return [abs(float(step)) for step in stated if step and abs(float(step)) > 0.01]


def _lattice(
    file: Path, frame: Frame, origins: np.ndarray, stated: Sequence[float], scans: Sequence[Volume], is_source: bool
) -> np.ndarray:
    """The frames alone may not show the step between slices, and the step that a header states is often wrong."""
    in_plane = LPS_TO_RAS[:3, :3] @ frame.steps
    normal = np.cross(*in_plane.T) / np.linalg.norm(np.cross(*in_plane.T))
    heights = origins @ normal

    def with_step(step: np.ndarray) -> np.ndarray:
        return from_matvec(np.column_stack([in_plane, step]), origins[0])

    of_scans = [
        with_step(scan[:3, 2])
        for scan in sorted(slicings(scans, normal, origins), key=thickness, reverse=True)
        if Grid(with_step(scan[:3, 2]), (*frame.shape, 1)).on_lattice_of(Grid(scan, ()))
        and (is_source or not stated or stated[0] < 1.05 * thickness(scan))
    ]
    of_header, of_frames = [with_step(normal * step) for step in stated], []
    if len(gaps := gaps_between(heights)):
        leaning = (origins[heights.argmax()] - origins[heights.argmin()]) / np.ptp(heights)  # As with a tilted gantry.
        of_frames = [with_step(direction * even_step(heights)) for direction in (normal, leaning)]
    is_even = len(gaps) > 1 and gaps.max() < 1.5 * gaps.min()
    for affine in (*of_scans, *(of_frames if is_even else ()), *of_header, *of_frames):
        places = apply_affine(np.linalg.inv(affine), origins)
        if on_slices(affine, origins) and np.abs(places - np.rint(places)).max() <= OFF_GRID_VOXELS:
            return affine
    if not len(gaps) and not stated:
        raise UserError(f"{file} is one slice that is on none of the scans' slices, and does not state its thickness")
    raise UserError(f"{file} has frames that are unevenly spaced, or shifted in their plane, so they form no grid")


def _frame_reader(file: Path, header: Any) -> Callable[[int], np.ndarray]:
    """Binary frames are unpacked one by one: all of them together may take gigabytes."""
    shape, count = (header.Rows, header.Columns), int(header.get("NumberOfFrames") or 1)
    syntax = header.file_meta.get("TransferSyntaxUID")
    if header.BitsAllocated != 1 or (syntax and syntax.is_compressed):
        require_readable_size(file, (*shape, count))
        return stored_values(file, header).__getitem__
    packed, size = np.frombuffer(header.PixelData, np.uint8), shape[0] * shape[1]
    if 8 * len(packed) < count * size:
        raise EOFError("it ends before its last frame")
    # A frame goes on at the very next bit, but some programs start each at a new byte.
    in_bytes = -(-size // 8)
    stride = 8 * in_bytes if len(packed) >= count * in_bytes > -(-count * size // 16) * 2 else size

    def unpacked(index: int) -> np.ndarray:
        byte, bit = divmod(index * stride, 8)
        return np.unpackbits(packed[byte : byte + in_bytes + 1], bitorder="little")[bit : bit + size].reshape(shape)

    return unpacked
