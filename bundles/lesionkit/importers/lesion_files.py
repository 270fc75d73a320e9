"""Finding outlines and markups among a case's files, whatever they are called."""

from collections.abc import Iterable
from pathlib import Path

from lesionkit.importers.search import is_hidden


def lesion_files(paths: Iterable[Path]) -> list[Path]:
    """For a case's folder in which no volume is named as the mask. An outline says more than a point."""
    from lesionkit.importers.pacs.export import read_export  # It imports pydicom, which most folders do not need.

    files = [path for path in paths if path.is_file() and not is_hidden(path.name)]
    outlines = sorted(one.file for one in read_export(files).outlines if one.may_be_a_lesion)
    return outlines or [file for file in files if file.name.lower().endswith((".mrk.json", ".fcsv"))]
