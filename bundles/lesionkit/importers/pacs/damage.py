"""Which series a damaged file may be a slice of. Without its first or last slice, a series would seem whole."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from lesionkit.importers.pacs.headers import legible_part, text_of
from lesionkit.importers.pacs.series import DicomSeries

_CLUES = ("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "StudyDate", "SeriesDescription")


def with_damaged_files(series: Sequence[DicomSeries], damaged: Iterable[Path]) -> list[DicomSeries]:
    """Each file goes to all the series in its folder that what is left of its header does not rule out."""
    in_folder: dict[Path, list[DicomSeries]] = defaultdict(list)
    for one in series:
        for folder in {file.parent for file in one.files}:
            in_folder[folder].append(one)
    stated = cache(lambda one, keyword: text_of(one.header, keyword))
    own: dict[DicomSeries, list[Path]] = defaultdict(list)
    for file in damaged:
        header, possible = legible_part(file), in_folder[file.parent]
        for keyword in _CLUES:
            start = text_of(header, keyword)  # The value itself may be cut off, or garbled.
            possible = [one for one in possible if stated(one, keyword).startswith(start)] or possible
        for one in possible:
            own[one].append(file)
    return [replace(one, damaged=own[one]) for one in series]
