"""Sorting the files of a folder, in any layout, by their headers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lesionkit.importers.pacs.headers import Slice, quietly, read_header, slices_of, text_of
from lesionkit.importers.pacs.series import DicomSeries, Outline, outline_of, study_key
from lesionkit.importers.pacs.volumes import volumes_in
from lesionkit.importers.search import walk
from pydicom import Dataset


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


def read_export(files: Iterable[Path]) -> Export:
    """Each file is opened once, and only each series' first header is read in full."""
    export = Export()
    found: dict[tuple[str, ...], list[Slice]] = defaultdict(list)
    with quietly():
        for file in files:
            export.files_in[file.parent] += 1
            header = read_header(file, brief=True)
            if header and ("NumberOfFrames" in header or _modality(header) in ("SEG", "RTSTRUCT")):
                header = read_header(file)
            try:
                if header is None:
                    export.unidentified[file.parent].append(file)
                elif _modality(header) in ("SEG", "RTSTRUCT"):
                    export.outlines.append(outline_of(file, header))
                elif _modality(header) == "MR" and "Rows" in header:
                    slices = slices_of(file, header)
                    found[(*study_key(header), header.SeriesInstanceUID)] += slices
                else:
                    export.others[_modality(header).replace("MR", "MR without an image") or "of no modality"] += 1
            except Exception:  # On a damaged value, pydicom raises errors of every kind.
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


def _modality(header: Dataset) -> str:
    return text_of(header, "Modality")
