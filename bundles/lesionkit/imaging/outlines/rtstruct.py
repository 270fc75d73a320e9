"""DICOM RTSTRUCT. Its contours are filled on the voxels of the scan that they were drawn on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.belonging import possible_sources
from lesionkit.imaging.dicom import reading, uids_of
from lesionkit.imaging.outlines.planes import even_step, gaps_between, slicings, thickness
from lesionkit.imaging.outlines.polygons import filled
from lesionkit.imaging.outlines.segment import Segment
from lesionkit.imaging.outlines.skipped_slices import fill_skipped_slices
from lesionkit.imaging.volume import LPS_TO_RAS, Grid, Uids, Volume, require_readable_size
from nibabel.affines import apply_affine, from_matvec, voxel_sizes

_EXCLUSIVE = "CLOSEDPLANAR_XOR"
_CLOSED = ("CLOSED_PLANAR", _EXCLUSIVE)
_OWN_PIXEL_MM = 0.5
_FLAT_MM = 0.5


def rtstruct_segments(file: Path, header: Any, scans: Mapping[str, Volume]) -> list[Segment]:
    def draw(roi: Any) -> Volume | None:
        with reading(file):
            uids = _uids(header, roi, scans)
            closed = [
                contour
                for item in header.get("ROIContourSequence") or ()
                if item.ReferencedROINumber == roi.ROINumber
                for contour in item.get("ContourSequence") or ()
                if contour.get("ContourGeometricType") in _CLOSED and contour.get("ContourData")
            ]
            contours = [apply_affine(LPS_TO_RAS, np.array(one.ContourData, float).reshape(-1, 3)) for one in closed]
            if not all(np.isfinite(contour).all() for contour in contours):
                raise ValueError("a contour's position is not a number")
        sources = list(possible_sources(str(file), uids, scans).values())
        exclusive = any(contour.ContourGeometricType == _EXCLUSIVE for contour in closed)
        return _drawn(str(file), contours, sources, exclusive, uids) if contours else None

    return [
        Segment(int(roi.ROINumber), str(roi.get("ROIName") or "").strip(), partial(draw, roi))
        for roi in header.get("StructureSetROISequence") or ()
    ]


def _uids(header: Any, roi: Any, scans: Mapping[str, Volume]) -> Uids:
    own, references = uids_of(header), list(header.get("ReferencedFrameOfReferenceSequence") or ())
    frame = roi.get("ReferencedFrameOfReferenceUID") or own.frame_of_reference
    frame = str(frame or (len(references) == 1 and references[0].get("FrameOfReferenceUID")) or "")
    series = [
        str(one.get("SeriesInstanceUID") or "")
        for reference in [one for one in references if one.get("FrameOfReferenceUID") == frame] or references
        for study in reference.get("RTReferencedStudySequence") or ()
        for one in study.get("RTReferencedSeriesSequence") or ()
    ]
    uids = Uids(own.study, frame).drawn_on(series, [scan.uids for scan in scans.values()])
    is_given = any(uids.has_series_of(scan.uids) for scan in scans.values())
    # Early versions of rt-utils make up a frame of reference, though they name the right series.
    return (
        uids._replace(frame_of_reference="") if is_given and header.get("ManufacturerModelName") == "rt-utils" else uids
    )


def _drawn(name: str, contours: Sequence[np.ndarray], scans: Sequence[Volume], exclusive: bool, uids: Uids) -> Volume:
    lattice = Grid(_lattice(name, contours, scans), ())
    places = lattice.indices(np.vstack(contours))
    start = np.floor(places.min(axis=0)) - 1
    grid = lattice.part(start, [int(side) for side in np.ceil(places.max(axis=0)) + 2 - start])
    require_readable_size(name, grid.shape)
    by_slice = defaultdict(list)
    for contour in map(grid.indices, contours):
        by_slice[round(contour[:, 2].mean())].append(contour[:, :2])
    data = np.zeros(grid.shape, bool, order="F")
    for index, polygons in by_slice.items():
        data[..., index] = filled(polygons, grid.shape[:2], exclusive)
    skipped = fill_skipped_slices(data, voxel_sizes(grid.affine))
    notes = (
        (f"{name} has no contour on {skipped} slice(s) within the lesion, which were interpolated",) if skipped else ()
    )
    return Volume(data, grid.affine, name, notes, uids=uids)


def _lattice(name: str, contours: Sequence[np.ndarray], scans: Sequence[Volume]) -> np.ndarray:
    """That of a scan whose slices hold the contours, or else a fine one in their own planes."""
    centred = np.vstack([contour - contour.mean(axis=0) for contour in contours])
    normal, *in_plane = np.linalg.eigh(centred.T @ centred)[1].T
    if np.abs(centred @ normal).max() > _FLAT_MM:
        raise UserError(f"the contours in {name} do not lie in parallel planes. Export them as a label map")
    # Every third slice of a thin scan may meet those of a thick one, which is then the likelier.
    if fitting := slicings(scans, normal, np.vstack(contours)):
        return max(fitting, key=lambda affine: round(thickness(affine), 2))
    heights = np.array([contour.mean(axis=0) @ normal for contour in contours])
    if len(gaps_between(heights)):
        step = even_step(heights)
    elif scans:
        step = scans[0].spacing[np.abs(normal @ scans[0].axes).argmax()]
    else:
        raise UserError(f"{name} has contours in one plane, and no scan says how thick that slice is")
    steps = np.column_stack([*(axis * _OWN_PIXEL_MM for axis in in_plane), normal * step])
    return from_matvec(steps, contours[int(heights.argmin())].mean(axis=0) + steps[:, :2].sum(axis=1) / 4)
