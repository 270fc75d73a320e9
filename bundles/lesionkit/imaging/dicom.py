"""Reading one DICOM series, from a folder, a multi-frame file or a list of files."""

import threading
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.dicom_frames import Frame, frames_of, stacked
from lesionkit.imaging.dicom_pixels import stored_values
from lesionkit.imaging.volume import Uids, Volume, require_readable_size

_NOT_IMAGES = {".txt", ".xml", ".json", ".csv", ".pdf", ".jpg", ".png", ".gz", ".nii", ".raw", ".zip", ".db", ".ini"}
_STORAGE = "1.2.840.10008.5.1.4.1.1."
# What scanners and viewers leave beside a series: presentation states, raw data and segmentations, reports, PDFs,
# radiotherapy objects, directories, and Philips's and Siemens's private classes.
_NOT_SLICES = (
    *(f"{_STORAGE}{family}." for family in (11, 66, 88, 104, 481)),
    "1.2.840.10008.1.3.10.",
    "1.3.46.670589.",
    "1.3.12.2.1107.",
)
OUTLINE_CLASSES = {f"{_STORAGE}66.4": "SEG", f"{_STORAGE}66.7": "SEG", f"{_STORAGE}481.3": "RTSTRUCT"}
_WARNINGS_LOCK = threading.RLock()


def read_dicom_files(files: Sequence[Path], name: str, only: Mapping[Path, Collection[int]] | None = None) -> Volume:
    """The one series in `files`, called `name` in messages. Files that are no slices are passed over.

    `only` gives the frames to take from a multi-frame file that holds several volumes.
    """
    series: dict[tuple[str, str], list[tuple[Path, Any]]] = defaultdict(list)
    others = set()
    for file in files:
        with reading(file):
            if (header := _header(file)) is None:
                continue
            if f"{_storage_class(header)}.".startswith(_NOT_SLICES):
                others.add(_storage_class(header))
            elif "PixelData" in header or "FloatPixelData" in header or "DoubleFloatPixelData" in header:
                key = str(header.get("SeriesInstanceUID") or ""), str(header.get("SeriesDescription") or "")
                series[key].append((file, header))
            else:
                raise EOFError("it has no pixels")
    if not series:
        raise UserError(f"{name} {_why_no_series(others)}")
    if len(series) > 1:
        found = "; ".join(
            f"{description or 'unnamed'} ({len(members)} files, UID {uid})"
            for (uid, description), members in series.items()
        )
        raise UserError(f"{name} holds {len(series)} series: {found}. Put the one to use in a folder of its own")
    return _volume(*series.values(), name=name, only=only or {})


def outlines_among(files: Iterable[Path]) -> Iterator[tuple[Path, str, Any]]:
    """Each SEG and RTSTRUCT, with which of the two it is, and its header."""
    for file in files:
        with reading(file):
            kind = None if (header := _header(file)) is None else OUTLINE_CLASSES.get(_storage_class(header))
        if kind:
            yield file, kind, header


def _volume(members: list[tuple[Path, Any]], *, name: str, only: Mapping[Path, Collection[int]]) -> Volume:
    frames: list[list[Frame]] = []
    for file, header in members:
        with reading(file):
            require_readable_size(file, (header.Columns, header.Rows, int(header.get("NumberOfFrames") or 1)))
            frames.append(frames_of(file, header))
    taken = [
        frame
        for (file, _), in_file in zip(members, frames, strict=True)
        for index, frame in enumerate(in_file)
        if file not in only or index in only[file]
    ]
    grid, places = stacked(taken, name)
    require_readable_size(name, grid.shape)
    with reading(members[0][0]):
        uids = uids_of(members[0][1])
    data = np.empty(grid.shape, np.float32, order="F")
    for (file, header), in_file in zip(members, frames, strict=True):
        with reading(file):
            for frame, values in zip(in_file, stored_values(file, header), strict=True):
                if frame in places:
                    data[:, :, places[frame]] = values.T * frame.slope + frame.intercept
        header.clear()  # It holds a second copy of the pixels.
    return Volume(data, grid.affine, name, uids=uids)


def uids_of(header: Any) -> Uids:
    return Uids(
        *(str(header.get(f"{part}UID") or "") for part in ("StudyInstance", "FrameOfReference", "SeriesInstance"))
    )


@contextmanager
def quietly() -> Iterator[None]:
    """pydicom parses on demand, and warns of every slip. Two threads at once could leave all warnings off for good."""
    with _WARNINGS_LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """On damaged bytes, pydicom raises errors of every kind."""
    with quietly():
        try:
            yield
        except (UserError, MemoryError, PermissionError, ImportError):
            raise
        except Exception as error:
            raise UserError(f"{file} is truncated, damaged or not DICOM ({error})") from None


def is_marked_as_dicom(file: Path) -> bool:
    from pydicom.misc import is_dicom

    return is_dicom(file) or file.suffix.lower() in (".dcm", ".ima")


def _header(file: Path) -> Any:
    """None for a stray file. One marked or named as DICOM never is: it may be a damaged slice at the stack's end."""
    from pydicom import dcmread

    if not file.is_file() or file.name.startswith(".") or file.name.upper() == "DICOMDIR":
        return None
    certain = is_marked_as_dicom(file)
    if not certain and file.suffix.lower() in _NOT_IMAGES:
        return None
    try:
        header = dcmread(str(file), defer_size="16 KB", force=True)  # Older files have no preamble.
        return header if certain or _storage_class(header) or "Rows" in header else None
    except Exception:
        if certain:
            raise
        return None


def _storage_class(header: Any) -> Any:
    return header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID") or ""


def _why_no_series(classes: set[Any]) -> str:
    if outlines := sorted({OUTLINE_CLASSES[uid] for uid in classes if uid in OUTLINE_CLASSES}):
        return f"is a DICOM {' and '.join(outlines)}, which is no scan. Give it as the mask"
    if classes:
        return f"is DICOM, but no scan: it holds {', '.join(sorted(uid.name for uid in classes))}"
    return "is not NIfTI, Analyze, MHA, NRRD, a DICOM file, or a folder with DICOM slices directly in it"
