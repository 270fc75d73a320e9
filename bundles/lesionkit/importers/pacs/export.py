"""Sorting the files of a folder, in any layout, by their headers."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from lesionkit.imaging.dicom import quietly
from lesionkit.importers.pacs.headers import Glance, Slice, glance_at, read_header
from lesionkit.importers.pacs.series import DicomSeries, Outline, outline_of
from lesionkit.importers.pacs.volumes import volumes_in
from lesionkit.importers.search import walk
from lesionkit.parallel import on_all_cores
from pydicom import Dataset
from pydicom.filereader import read_file_meta_info
from pydicom.uid import MediaStorageDirectoryStorage
from tqdm import tqdm

_FILES_FOR_PROCESSES, _BATCH = 4000, 100


@dataclass
class Export:
    series: list[DicomSeries] = field(default_factory=list)
    outlines: list[Outline] = field(default_factory=list)
    unidentified: dict[Path, list[Path]] = field(default_factory=lambda: defaultdict(list))
    """By folder, the files that name no series."""
    others: Counter[str] = field(default_factory=Counter)
    """How many DICOM files of each other kind were passed over."""
    files_in: Counter[Path] = field(default_factory=Counter)


def files_under(place: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error  # A folder that cannot be listed may hold the second candidate.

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
            elif glance and glance.modality not in ("SEG", "RTSTRUCT"):
                export.others[glance.modality or "unknown"] += 1
            elif glance and (outline := _outline(file)):
                export.outlines.append(outline)
            elif not _is_directory(file):
                export.unidentified[file.parent].append(file)
        for slices in found.values():
            headers: dict[Path, Dataset | None] = {}
            for part, own in volumes_in(slices).items():
                if (first := own[0].file) not in headers:
                    headers[first] = read_header(first) or read_header(first, brief=True)
                export.series.append(DicomSeries(headers[first] or Dataset(), own, part))
    largest_last = sorted(export.outlines, key=lambda one: one.file.stat().st_size)
    export.outlines = list({(one.study, one.uid, one.segments): one for one in largest_last}.values())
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


def _outline(file: Path) -> Outline | None:
    header = read_header(file)
    with suppress(Exception):  # On a damaged value, pydicom raises errors of every kind.
        return outline_of(file, header) if header else None
    return None


def _is_directory(file: Path) -> bool:
    """A DICOMDIR under another name."""
    with suppress(Exception):
        return bool(read_file_meta_info(file).MediaStorageSOPClassUID == MediaStorageDirectoryStorage)
    return False
