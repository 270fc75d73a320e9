"""Finding the series and volume files in a study's folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lesionkit.errors import UserError
from lesionkit.imaging.loading import read_volume
from lesionkit.imaging.volume import Volume
from lesionkit.importers.pacs.export import files_under, read_export
from lesionkit.importers.pacs.series import DicomSeries
from lesionkit.importers.search import is_volume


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


Series = VolumeFile | DicomSeries


def find_series(place: Path) -> list[Series]:
    """Every MR series and volume file at or under `place`."""
    files = list(files_under(place))
    found: list[Series] = [VolumeFile(file) for file in files if is_volume(file.name)]
    found += read_export([file for file in files if not is_volume(file.name)]).series
    if not found:
        raise UserError(f"{place} holds no DICOM MR series, and no NIfTI, MHA or NRRD file.")
    return found
