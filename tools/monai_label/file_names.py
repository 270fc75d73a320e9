"""Telling from the names of a case's files which sequence each holds."""

from collections.abc import Collection, Iterable
from pathlib import Path

from lesionkit.importers.search import is_hidden, is_volume
from lesionkit.importers.series_names import by_column


def candidates(paths: Iterable[Path], sequences: Collection[str], case: str = "") -> dict[str, list[Path]]:
    """The volumes and DICOM folders that are named as one of `sequences`, or as the lesion's `mask`."""
    scans = [path for path in sorted(paths) if is_volume(path.name) or path.is_dir()]
    found = by_column({path: path.name for path in scans if not is_hidden(path.name)}, sequences, case)
    return {column: paths for column, paths in found.items() if paths}
