"""What a DICOM file's header says, read without its pixels."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from lesionkit.imaging.dicom import quietly
from lesionkit.imaging.dicom_frames import frame_groups, stated_in
from pydicom import Dataset
from pydicom.filereader import read_partial
from pydicom.tag import Tag

_SIEMENS_B, _GE_B = Tag(0x0019100C), Tag(0x00431039)
_PIXELS = Tag(0x7FE00008)
_SLICE_TAGS = [
    *map(Tag, ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "PatientID", "Modality")),
    *map(Tag, ("ImageType", "Rows", "NumberOfFrames", "InstanceNumber", "ImagePositionPatient", "Manufacturer")),
    *map(Tag, ("EchoTime", "DiffusionBValue", "TemporalPositionIdentifier", "AcquisitionNumber")),
    *(_SIEMENS_B, _GE_B),
]
# Older files have no preamble, and start with an element of group 0, 2 or 8.
_BARE_STARTS = (b"\0\0\0\0\4\0\0\0", b"\2\0", b"\x08\0", b"\0\x08")


class Traits(NamedTuple):
    """What may tell apart the volumes of one series."""

    kind: tuple[str, ...]
    b: str
    te: str
    time: str
    acquisition: str


class Slice(NamedTuple):
    file: Path
    instance: str
    number: str
    frame: int | None
    """Its place in a multi-frame file."""
    position: tuple[float, ...]
    traits: Traits


class Glance(NamedTuple):
    modality: str
    series: tuple[str, ...]
    """Its patient, study and series."""
    slices: list[Slice]
    """Empty unless it is an MR image."""


def read_header(file: Path, brief: bool = False) -> Dataset | None:
    """None if the file is not DICOM, or is cut off too early to tell its series.

    A `brief` header has only what a `Glance` needs, and takes half the time.
    """
    header = legible_part(file, brief)
    with quietly(), suppress(Exception):
        cut_off = "Image Storage" in header.SOPClassUID.name and "Rows" not in header
        return header if header.SeriesInstanceUID and not cut_off else None
    return None


def legible_part(file: Path, brief: bool = False) -> Dataset:
    """As much of the header as there is, which may be nothing."""
    end = _GE_B + 1 if brief else _PIXELS
    tags: list | None = _SLICE_TAGS if brief else None
    with file.open("rb") as stream:
        start = stream.read(132)
        if start.endswith(b"DICM") or start.startswith(_BARE_STARTS):
            stream.seek(0)
            with quietly(), suppress(Exception):  # On arbitrary bytes, pydicom raises errors of every kind.
                return read_partial(stream, lambda tag, *_: int.__ge__(tag, end), force=True, specific_tags=tags)
    return Dataset()


def text_of(header: Dataset, keyword: str) -> str:
    try:
        value = header.get(keyword)
    except Exception:  # As above, for a value that breaks its type's rules.
        return ""
    return "" if value is None else str(value).strip()


def study_key(header: Dataset) -> tuple[str, str]:
    return text_of(header, "PatientID"), text_of(header, "StudyInstanceUID")


def glance_at(file: Path) -> Glance | None:
    """None if the file names no series."""
    if (header := read_header(file, brief=True)) is None:
        return None
    with quietly(), suppress(Exception):  # On a damaged value, pydicom raises errors of every kind.
        modality, series = text_of(header, "Modality"), (*study_key(header), text_of(header, "SeriesInstanceUID"))
        if modality != "MR" or "Rows" not in header:
            return Glance(modality, series, [])
        if whole := read_header(file) if "NumberOfFrames" in header else header:
            return Glance(modality, series, _slices_of(file, whole))
    return None


def _slices_of(file: Path, header: Dataset) -> list[Slice]:
    """One for a classic file, and one a frame for an enhanced one."""
    ids = file, text_of(header, "SOPInstanceUID"), text_of(header, "InstanceNumber")
    shared = header.get("SharedFunctionalGroupsSequence") or ()
    if not (frames := header.get("PerFrameFunctionalGroupsSequence")):
        return [Slice(*ids, None, *_place(header, [header]))]
    return [Slice(*ids, index, *_place(header, _holders(header, own, *shared))) for index, own in enumerate(frames)]


def _holders(header: Dataset, *groups: Dataset) -> list[Dataset]:
    names = ("PlanePosition", "MRImageFrameType", "MRDiffusion", "MREcho", "FrameContent")
    return [*(item for group in groups for name in names for item in group.get(f"{name}Sequence") or ()), header]


def _place(header: Dataset, holders: list[Dataset]) -> tuple[tuple[float, ...], Traits]:
    def stated(*keywords: str) -> Any:
        return next((v for one in holders for key in keywords if (v := one.get(key)) not in (None, "")), None)

    kind, b = stated("FrameType", "ImageType") or (), stated("DiffusionBValue")
    traits = Traits(
        (*([kind] if isinstance(kind, str) else kind), *filter(None, [stated("ComplexImageComponent")])),
        _number(_private_b(header) if b is None else b),
        _number(stated("EffectiveEchoTime", "EchoTime")),
        _number(stated("TemporalPositionIndex", "TemporalPositionIdentifier")),
        _number(stated("AcquisitionNumber")),
    )
    return tuple(round(float(x), 2) for x in stated("ImagePositionPatient") or ()), traits


def _private_b(header: Dataset) -> float | None:
    """Anonymisers leave such an element as bytes. GE adds a billion to some values."""
    maker = text_of(header, "Manufacturer").upper()
    tag = _SIEMENS_B if maker.startswith("SIEMENS") else _GE_B if maker.startswith("GE") else None
    if tag is not None and tag in header:
        with suppress(ValueError, TypeError, IndexError):
            value = header[tag].value
            return float(value.split(b"\\")[0] if isinstance(value, bytes) else np.ravel(value)[0]) % 1e9
    return None


def _number(value: Any) -> str:
    try:
        return f"{round(float(value), 1):g}"
    except (TypeError, ValueError):
        return ""


def is_upright(header: Dataset) -> bool:
    """Whether the slices are nearer to sagittal or coronal than to axial."""
    cosines = stated_in(frame_groups(header)[0], header, "PlaneOrientationSequence", "ImageOrientationPatient") or ()
    return len(cosines) == 6 and bool(np.abs(np.cross(*np.array(cosines, dtype=float).reshape(2, 3))).argmax() != 2)
