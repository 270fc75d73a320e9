"""Finding the series in a study's folder, and reading one with lesionkit's reader."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lesionkit.errors import UserError
from lesionkit.imaging.dicom import read_dicom_files
from lesionkit.imaging.loading import VOLUME_SUFFIXES, read_volume
from lesionkit.imaging.volume import Volume
from pydicom import Dataset, dcmread


@dataclass(frozen=True)
class VolumeFile:
    """A NIfTI, MHA or NRRD file."""

    path: Path

    @property
    def description(self) -> str:
        return self.path.name

    @property
    def names(self) -> set[str]:
        return {self.path.name}

    def __str__(self) -> str:
        return str(self.path)

    def summary(self) -> dict[str, Any]:
        return {"file": str(self.path)}

    def read(self) -> Volume:
        return read_volume(self.path)


@dataclass(frozen=True)
class DicomSeries:
    header: Dataset
    """That of its first file."""
    files: Sequence[Path]
    unidentified: Sequence[Path] = ()
    """Files beside them that name no series. They may be clutter, or its damaged slices."""

    @property
    def description(self) -> str:
        return str(self.header.get("SeriesDescription") or self.header.get("ProtocolName") or "")

    @property
    def number(self) -> str:
        number = self.header.get("SeriesNumber")
        return "" if number is None else str(number)

    @property
    def names(self) -> set[str]:
        return {self.number, self.description, self.header.SeriesInstanceUID}

    def __str__(self) -> str:
        uid = self.header.SeriesInstanceUID
        return f'series {self.number} "{self.description}" ({len(self.files)} files, UID {uid})'

    def summary(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "description": self.description,
            "series_uid": self.header.SeriesInstanceUID,
            "study_uid": self.header.get("StudyInstanceUID"),
            "files": len(self.files),
        }

    def read(self) -> Volume:
        """The SDK's own reader overlooks a missing slice."""
        return read_dicom_files([*self.files, *self.unidentified], str(self))


Series = VolumeFile | DicomSeries


def find_series(place: Path) -> list[Series]:
    """Every MR series and volume file at or under `place`."""
    if not place.exists():
        raise UserError(f"{place} does not exist.")
    found: list[Series] = []
    headers: dict[str, Dataset] = {}
    members: dict[str, list[Path]] = defaultdict(list)
    unidentified = []
    for file in _files(place):
        if file.name.lower().endswith(VOLUME_SUFFIXES):
            found.append(VolumeFile(file))
        elif (header := read_header(file)) is None:
            unidentified.append(file)
        elif header.get("Modality") == "MR" and "Rows" in header:
            headers.setdefault(header.SeriesInstanceUID, header)
            members[header.SeriesInstanceUID].append(file)
    for uid, files in members.items():
        folders = {file.parent for file in files}
        found.append(DicomSeries(headers[uid], files, [file for file in unidentified if file.parent in folders]))
    if not found:
        raise UserError(f"{place} holds no DICOM MR series, and no NIfTI, MHA or NRRD file.")
    return found


def _files(place: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error  # A folder that cannot be listed may hold the second candidate.

    if place.is_file():
        yield place
        return
    for folder, subfolders, names in os.walk(place, onerror=refuse, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for file in (Path(folder, name) for name in sorted(names)):
            if file.is_file() and not file.name.startswith(".") and file.name.upper() != "DICOMDIR":
                yield file


def read_header(file: Path) -> Dataset | None:
    """None if the file is not DICOM, or is cut off too early to tell its series."""
    with file.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            header = dcmread(stream, stop_before_pixels=True, force=True)
            cut_off = "Image Storage" in header.SOPClassUID.name and "Rows" not in header
            return header if header.SeriesInstanceUID and not cut_off else None
        except Exception:  # On arbitrary bytes, pydicom raises errors of every kind.
            return None
