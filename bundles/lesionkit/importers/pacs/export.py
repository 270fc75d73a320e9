"""Sorting the files of a folder, in any layout, by their headers."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from lesionkit.errors import UserError
from lesionkit.imaging.dicom import OUTLINE_CLASSES, is_marked_as_dicom, quietly
from lesionkit.importers.pacs.damage import with_damaged_files
from lesionkit.importers.pacs.headers import Glance, Slice, glance_at, legible_part, read_header, text_of
from lesionkit.importers.pacs.series import DicomSeries, Outline, outline_of
from lesionkit.importers.pacs.volumes import volumes_in
from lesionkit.importers.search import walk
from lesionkit.parallel import on_all_cores
from pydicom import Dataset
from pydicom.filereader import read_file_meta_info
from pydicom.uid import MediaStorageDirectoryStorage
from tqdm import tqdm

_FILES_FOR_PROCESSES, _BATCH = 4000, 100
_OUTLINES = ("SEG", "RTSTRUCT")


@dataclass
class Export:
    series: list[DicomSeries] = field(default_factory=list)
    outlines: list[Outline] = field(default_factory=list)
    damaged: list[Path] = field(default_factory=list)
    """DICOM files that name no series."""
    not_dicom: list[Path] = field(default_factory=list)
    others: Counter[str] = field(default_factory=Counter)
    """How many DICOM files of each other kind were passed over."""
    files_in: Counter[Path] = field(default_factory=Counter)


def files_under(place: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error  # A folder that cannot be listed may hold the second candidate.

    if not place.exists():
        raise UserError(f"{place} does not exist.")
    if place.is_file():
        yield place
        return
    for folder, names in walk(place, refuse):
        yield from (file for name in names if name.upper() != "DICOMDIR" and (file := folder / name).is_file())


def read_export(files: Sequence[Path]) -> Export:
    """Only the first header of each series is read in full."""
    export = Export(files_in=Counter(file.parent for file in files))
    found: dict[tuple[str, ...], list[Slice]] = defaultdict(list)
    glances = list(_glances(files))  # Its workers would wait for the lock of `quietly`.
    with quietly():
        for file, glance in zip(files, glances, strict=True):
            if glance and glance.slices:
                found[glance.series] += glance.slices
            elif glance and glance.modality not in _OUTLINES:
                export.others[glance.modality or "unknown"] += 1
            elif _is_outline(header := legible_part(file)):
                export.outlines.append(outline_of(file, header))
            elif not _is_directory(file):
                is_dicom = "SOPClassUID" in header or is_marked_as_dicom(file)
                (export.damaged if is_dicom else export.not_dicom).append(file)
        for slices in found.values():
            headers: dict[Path, Dataset | None] = {}
            for part, own in volumes_in(slices).items():
                if (first := own[0].file) not in headers:
                    headers[first] = read_header(first) or read_header(first, brief=True)
                export.series.append(DicomSeries(headers[first] or Dataset(), own, part))
        export.series = with_damaged_files(export.series, export.damaged)
    largest_last = sorted(export.outlines, key=lambda one: one.file.stat().st_size)  # A copy may be cut off.
    export.outlines = list({one: one for one in largest_last}.values())
    return export


def _glances(files: Sequence[Path]) -> Iterator[Glance | None]:
    """Parsing is pure Python, so only processes help."""
    if len(files) < _FILES_FOR_PROCESSES:
        return map(glance_at, files)
    batches = [files[start : start + _BATCH] for start in range(0, len(files), _BATCH)]
    glances = chain.from_iterable(on_all_cores(_glance_at_all, batches))
    return iter(tqdm(glances, "Reading headers", len(files), unit="file", disable=None))


def _glance_at_all(files: Sequence[Path]) -> list[Glance | None]:
    return [glance_at(file) for file in files]


def _is_outline(header: Dataset) -> bool:
    classes = text_of(header, "SOPClassUID"), text_of(getattr(header, "file_meta", header), "MediaStorageSOPClassUID")
    return text_of(header, "Modality") in _OUTLINES or not OUTLINE_CLASSES.keys().isdisjoint(classes)


def _is_directory(file: Path) -> bool:
    """A DICOMDIR under another name."""
    with suppress(Exception):
        return bool(read_file_meta_info(file).MediaStorageSOPClassUID == MediaStorageDirectoryStorage)
    return False
