"""Reading a table as people save it: CSV, TSV or xlsx, perhaps under a title."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import charset_normalizer

from lesionkit.errors import UserError
from lesionkit.files import unguarded

MAX_ROWS = 1_000_000
MAX_BYTES = 2**30
_TITLE_ROWS = 50

Row = tuple[int, dict[str, str]]


def plain_name(header: str) -> str:
    """`Case ID` and `case-id` both become `case_id`."""
    return re.sub(r"[\W_]+", "_", header.casefold()).strip("_")


def table_file(path: Path) -> Path:
    """The file behind a table's path, which may name a sheet: `cases.xlsx#Site A`."""
    return _file_and_sheet(path)[0]


def _file_and_sheet(path: Path) -> tuple[Path, str | None]:
    parts = re.fullmatch(r"(.*\.xls[xm])#([^/\\]+)", str(path), re.IGNORECASE)
    return (Path(parts[1]), parts[2]) if parts and not path.is_file() else (path, None)


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over the limit of 1 GiB for a table.")
    return path.read_bytes()


def too_long(path: Path) -> UserError:
    return UserError(f"{path} has over {MAX_ROWS:,} rows, which is the limit.")


def read_table(path: Path, key: str, rename: Callable[[str], str] = plain_name) -> list[Row]:
    """The rows under the header that has the column `key`, each with its line number. All cells are text.

    `rename` gives each header its name, or "" for a column to ignore.
    """
    content = read_bytes(path)
    readings = _sheets(path, content) if zipfile.is_zipfile(io.BytesIO(content)) else _delimited(path, content)
    try:
        for lines in readings:
            numbered = enumerate(lines, start=1)
            for _, cells in islice(numbered, _TITLE_ROWS):
                names = [rename(cell) for cell in cells]
                if key in names and sum(map(bool, names)) > 1:
                    return list(_rows(path, names, cells, numbered))
    except csv.Error as error:
        raise UserError(f"{path} cannot be read as a table: {error}.") from None
    raise UserError(f"{path} has no header row with the column {key} and others. Tables are CSV, TSV or xlsx.")


def _rows(path: Path, names: list[str], header: list[str], lines: Iterable[tuple[int, list[str]]]) -> Iterator[Row]:
    for name in filter(None, names):
        if names.count(name) > 1:
            twins = " and ".join(repr(cell) for cell, other in zip(header, names, strict=True) if other == name)
            raise UserError(f"{path}: the columns {twins} both mean {name}. Keep one.")
    for line, raw in lines:
        cells = [unguarded(cell.strip()) for cell in raw]
        if not any(cells) or raw == header:
            continue
        if any(cells[len(names) :]):
            raise UserError(
                f"{path}, line {line}: {len(cells)} cells under {len(names)} headers. "
                "Put quotes round a cell that holds the separator."
            )
        padded = chain(cells, [""] * len(names))
        yield line, {name: cell for name, cell in zip(names, padded, strict=False) if name}


def _delimited(path: Path, content: bytes) -> Iterator[Iterable[list[str]]]:
    if max(content.count(b"\n"), content.count(b"\r")) > MAX_ROWS + 1:
        raise too_long(path)
    text = str(charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=9).best())
    for delimiter in ",;\t|":
        yield csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _sheets(path: Path, content: bytes) -> Iterator[Iterable[list[str]]]:
    import openpyxl

    try:
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except (KeyError, OSError, ValueError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is not an xlsx workbook ({error}). Save it as xlsx or CSV.") from None
    for sheet in workbook.worksheets:
        if (sheet.max_row or 0) > MAX_ROWS + 1:
            raise too_long(path)
        sheet.reset_dimensions()  # Some writers understate them, which would drop rows.
        yield ([_as_shown(cell) for cell in row] for row in sheet.iter_rows())


def _as_shown(cell: Any) -> str:
    value = cell.value
    if type(value) in (int, float) and value == int(value):
        zeros = re.fullmatch("0+", cell.number_format)  # An id shown as 007 is stored as 7.
        return str(int(value)).zfill(len(zeros[0]) if zeros else 0)
    return "" if value is None else str(value)
