"""Reading a DICOM series. Slices are stacked here, by position, because itk silently stretches over a missing one."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lesionkit.errors import UserError
from lesionkit.imaging.itk_formats import ITK_LOCK, new_io, read_with_itk
from lesionkit.imaging.volume import Volume, require_readable_size

_SERIES_UID, _DESCRIPTION = "0020|000e", "0008|103e"
_NOT_IMAGES = {".txt", ".xml", ".json", ".csv", ".pdf", ".jpg", ".png", ".gz", ".nii", ".zip", ".db", ".ini"}
# The storage classes that scanners and viewers leave beside a series: presentation states, raw data and segmentations,
# reports, PDFs, radiotherapy objects, and Philips's and Siemens's private ones.
_NOT_A_SLICE = re.compile(
    rb"\x02\0\x02\0UI..(1\.2\.840\.10008\.5\.1\.4\.1\.1\.(11|66|88|104|481)\b"
    rb"|1\.3\.46\.670589\.|1\.3\.12\.2\.1107\.)",
    re.S,
)


def read_dicom(path: Path) -> Volume:
    """Read a folder of slices, or a multi-frame file."""
    series: dict[tuple[str, str], list[Volume]] = defaultdict(list)
    with ITK_LOCK:
        for file in sorted(path.iterdir()) if path.is_dir() else [path]:
            io = new_io("GDCMImageIO")
            if not _is_image(file, io):
                continue
            part = read_with_itk(file, io)
            tags = io.GetMetaDataDictionary()
            uid, description = (_text(tags[tag]) if tags.HasKey(tag) else "" for tag in (_SERIES_UID, _DESCRIPTION))
            series[uid, description].append(part)
            require_readable_size(path, (*part.data.shape, len(series[uid, description])))
    if not series:
        raise UserError(f"{path} is not NIfTI, MHA, NRRD, a DICOM file, or a folder with DICOM slices directly in it")
    if len(series) > 1:
        found = "; ".join(
            f"{name or 'unnamed'} ({len(parts)} files, UID {uid})" for (uid, name), parts in series.items()
        )
        raise UserError(f"{path} holds {len(series)} series: {found}. Put the one to use in a folder of its own")
    (parts,) = series.values()
    return replace(parts[0], name=str(path)) if len(parts) == 1 else _stacked(path, parts)


def _text(value: str) -> str:
    return value.encode(errors="replace").decode().strip(" \0")


def _is_image(file: Path, io: Any) -> bool:
    if not file.is_file() or file.name.startswith(".") or file.name.upper() == "DICOMDIR":
        return False
    with file.open("rb") as stream:
        head = stream.read(512)
    marked = head[128:132] == b"DICM"
    if marked and _NOT_A_SLICE.search(head):
        return False
    # Any other marked file is never passed over as stray: it may be a damaged slice at the end of the stack.
    if marked or file.suffix.lower() == ".dcm":
        return True
    return file.suffix.lower() not in _NOT_IMAGES and io.CanReadFile(str(file))


def _stacked(path: Path, slices: list[Volume]) -> Volume:
    first = slices[0]
    for other in slices:
        same_plane = np.allclose(other.affine[:3, :2], first.affine[:3, :2], atol=1e-3)
        if other.data.shape != (*first.data.shape[:2], 1) or not same_plane:
            raise UserError(f"{path}: {Path(other.name).name} differs from the other slices in size or orientation")
    normal = np.cross(first.affine[:3, 0], first.affine[:3, 1])
    normal /= np.linalg.norm(normal)
    slices = sorted(slices, key=lambda part: part.affine[:3, 3] @ normal)
    origins = np.array([part.affine[:3, 3] for part in slices])
    heights = origins @ normal
    steps = np.diff(heights)
    if steps.min() < 1e-2:
        positions = 1 + int((steps >= 1e-2).sum())
        raise UserError(
            f"{path} has {len(slices)} slices at {positions} positions: it is a 4D series of the shape "
            f"{(*first.data.shape[:2], positions, -(-len(slices) // positions))}, or has slices twice"
        )
    if steps.max() > 1.1 * steps.min():
        gap = int(steps.argmax())
        raise UserError(
            f"{path} has a slice missing: there is a gap of {steps[gap]:.1f} mm between the slices at "
            f"{heights[gap]:.1f} and {heights[gap + 1]:.1f} mm, while others are {steps.min():.1f} mm apart"
        )
    affine = slices[0].affine.copy()
    affine[:3, 2] = (origins[-1] - origins[0]) / (len(slices) - 1)
    return Volume(np.concatenate([part.data.T for part in slices]).T, affine, str(path))
