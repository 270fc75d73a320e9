"""Choosing the series of a PROSTATEx finding."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.loading import read_volume
from lesionkit.imaging.volume import Grid
from lesionkit.importers.search import walk
from lesionkit.importers.survey import ImportRequest, LeftOut

# In lower case, with letters and digits alone. The "exacte copy" is a T2 planned on the diffusion scan's slices.
DESCRIPTIONS = {"t2": r"t2tsetra(?!exactecopy).*", "adc": r".*adc", "dwi": r".*calcbval"}
_SERIES_FOLDER = r".*/(?P<patient>ProstateX-\d+)/[^/]+/(?P<number>\d+)(\.\d+)?-(?P<description>[^/]+)-\d+"


@dataclass(frozen=True)
class SeriesFolder:
    folder: Path
    number: int
    sequence: str

    @cached_property
    def grid(self) -> Grid:
        try:
            return read_volume(self.folder).grid
        except UserError as error:
            raise LeftOut("a series to choose from cannot be read", str(error)) from None


def sequence_of(description: str) -> str | None:
    letters = re.sub(r"[\W_]", "", description.lower())
    return next((name for name, pattern in DESCRIPTIONS.items() if re.fullmatch(pattern, letters)), None)


def series_by_patient(folder: Path, sequences: Sequence[str]) -> dict[str, list[SeriesFolder]]:
    """The series of `sequences`, by their folders' names, in the order of their numbers."""
    found = defaultdict(list)
    for path, files in walk(folder):
        match = re.fullmatch(_SERIES_FOLDER, path.as_posix())
        if files and match and (sequence := sequence_of(match["description"])) and sequence in sequences:
            found[match["patient"]].append(SeriesFolder(path, int(match["number"]), sequence))
    return {patient: sorted(series, key=lambda one: one.number) for patient, series in found.items()}


def choose_series(series: Sequence[SeriesFolder], point: np.ndarray, request: ImportRequest) -> dict[str, str | Path]:
    """The manifest's cells for the finding at `point` (RAS). Scans are opened only where there is a choice."""
    studies = sorted({one.folder.parent for one in series})
    if len(studies) > 1:
        studies = [
            study for study in studies if any(s.folder.parent == study and s.grid.contains(point) for s in series)
        ]
        if len(studies) != 1:
            raise LeftOut("the patient has several studies, and not just one covers the finding")
    cells: dict[str, str | Path] = {}
    for sequence in request.sequences:
        options = [one for one in series if one.sequence == sequence and one.folder.parent in studies]
        # A series is repeated because the earlier one was spoilt, as a rule by motion.
        chosen = next((one for one in reversed(options) if len(options) == 1 or one.grid.contains(point)), None)
        if chosen is None and sequence in request.optional_sequences:
            continue
        if chosen is None:
            raise LeftOut(f"no {sequence} series" + (" covers the finding" if options else ""))
        cells[sequence] = chosen.folder
        cells[f"{sequence}_series"] = str(chosen.number)
        cells[f"{sequence}_candidates"] = " ".join(str(one.number) for one in options)
    return cells
