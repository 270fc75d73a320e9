"""One volume of a DICOM series, and one file of outlines."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from lesionkit.imaging.outlines.nesting import names_no_lesion
from lesionkit.imaging.series_list import Member, read_members
from lesionkit.imaging.volume import Volume
from lesionkit.importers.pacs.headers import Slice, study_key, text_of
from pydicom import Dataset


@dataclass(frozen=True, eq=False)
class DicomSeries:
    header: Dataset
    """That of its first file."""
    slices: Sequence[Slice]
    part: str = ""
    """Which volume this is, if the series has several."""
    damaged: Sequence[Path] = ()
    """Files beside it that may be its slices. Reading it refuses them."""

    @property
    def description(self) -> str:
        return text_of(self.header, "SeriesDescription") or text_of(self.header, "ProtocolName")

    @property
    def number(self) -> str:
        return self._with_part(text_of(self.header, "SeriesNumber"))

    @property
    def uid(self) -> str:
        return self._with_part(self.header.SeriesInstanceUID)

    @cached_property
    def names(self) -> set[str]:
        whole = (text_of(self.header, "SeriesNumber"), self.description, self.header.SeriesInstanceUID)
        return {*whole, *map(self._with_part, whole)}

    def _with_part(self, name: str) -> str:
        return f"{name}:{self.part}" if self.part else name

    @property
    def kind(self) -> tuple[str, ...]:
        """Its ImageType."""
        return self.slices[0].traits.kind

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(one.file for one in self.slices))

    @property
    def members(self) -> list[Member]:
        frames: dict[tuple[Path, str], list[int]] = defaultdict(list)
        for one in self.slices:
            frames[one.file, one.instance] += [one.frame] if self.part and one.frame is not None else []
        return [*(Member(*ids, own) for ids, own in frames.items()), *map(Member, self.damaged)]

    def __str__(self) -> str:
        return f'series {self.number} "{self.description}" ({len(self.files)} files, UID {self.uid})'

    def summary(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "description": self.description,
            "series_uid": self.header.SeriesInstanceUID,
            "study_uid": self.header.get("StudyInstanceUID"),
            "files": len(self.files),
        }

    def read(self) -> Volume:
        """The Deploy SDK's own reader overlooks a missing slice."""
        return read_members(self.members, str(self))


class SegmentName(NamedTuple):
    number: int
    name: str


@dataclass(frozen=True)
class Outline:
    """A DICOM SEG or RTSTRUCT. Its header is not kept, as contours are large. Copies are equal."""

    file: Path = field(compare=False)
    modality: str
    uid: str
    number: str
    description: str
    study: tuple[str, str]
    """Its PatientID and StudyInstanceUID."""
    segments: tuple[SegmentName, ...]
    drawn_on: frozenset[str]
    """The UIDs of series."""

    @property
    def names(self) -> set[str]:
        return {self.number, self.description, self.uid, self.file.name}

    @property
    def may_be_a_lesion(self) -> bool:
        """A damaged one may, so that it is found, and refused when it is read."""
        return not self.segments or not all(names_no_lesion(segment.name) for segment in self.segments)

    def __str__(self) -> str:
        return f"{self.modality} of {', '.join(segment.name for segment in self.segments)}"


def outline_of(file: Path, header: Dataset) -> Outline:
    segments: tuple[SegmentName, ...] = ()
    drawn_on: frozenset[str] = frozenset()
    with suppress(Exception):  # On a damaged value, pydicom raises errors of every kind.
        items = (*header.get("SegmentSequence", ()), *header.get("StructureSetROISequence", ()))
        segments, drawn_on = tuple(map(_segment_name, items)), _series_named_in(header)
    return Outline(
        file,
        text_of(header, "Modality"),
        text_of(header, "SOPInstanceUID"),
        text_of(header, "SeriesNumber"),
        text_of(header, "SeriesDescription") or text_of(header, "StructureSetLabel"),
        study_key(header),
        segments,
        drawn_on,
    )


def _segment_name(item: Dataset) -> SegmentName:
    number = item.get("SegmentNumber") or item.get("ROINumber") or 0
    return SegmentName(int(number), text_of(item, "SegmentLabel") or text_of(item, "ROIName"))


def _series_named_in(header: Dataset) -> frozenset[str]:
    references = [*header.get("ReferencedSeriesSequence", ())]
    for other_study in header.get("StudiesContainingOtherReferencedInstancesSequence", ()):
        references += other_study.get("ReferencedSeriesSequence", ())
    for frame in header.get("ReferencedFrameOfReferenceSequence", ()):
        for study in frame.get("RTReferencedStudySequence", ()):
            references += study.get("RTReferencedSeriesSequence", ())
    return frozenset(text_of(one, "SeriesInstanceUID") for one in references)
