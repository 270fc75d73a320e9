"""The rows of an xlsx workbook's sheets, as a spreadsheet shows them."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any

import openpyxl
from lesionkit.cohort.cells import MAX_BYTES, MAX_ROWS, UNCALCULATED, Line, Spanned, too_large, too_long
from lesionkit.errors import UserError
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import range_boundaries

# openpyxl's streaming reader leaves out merged ranges, and would take a minute to count a million rows.
_MERGED = re.compile(rb"""mergeCell\s[^>]*?ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_VALUE = re.compile(rb"[<:](?:v|is)>")
_FORMULA = re.compile(rb"[<:]f[ >/]")
_SHEET_ROWS = 2**20

Range = tuple[int, int, int, int]
"""Left, top, right and bottom, from 1."""


def visible_sheets(path: Path, content: bytes, chosen: str | None) -> dict[str, Iterator[Line]]:
    """The rows of each sheet that is not hidden, or of the chosen one, by the sheet's name."""
    with _readable(path):
        reader = ExcelReader(io.BytesIO(content), read_only=True)
        if sum(part.file_size for part in reader.archive.infolist()) > MAX_BYTES:
            raise too_large(path)
        reader.read_manifest()
        reader.read_workbook()
        parts = {
            sheet.name: part.target
            for sheet, part in reader.parser.find_sheets()
            if sheet.state == "visible" and "chartsheet" not in part.Type
        }
        names = [name for name in parts if chosen is None or name.strip().casefold() == chosen.strip().casefold()]
        if not names:
            raise UserError(f"{path} has no visible sheet {chosen!r}. It has: {', '.join(parts)}.")
        layouts = {name: _layout(path, reader.archive.read(parts[name])) for name in names}
        values = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        has_formulas = any(found for _, found in layouts.values())
        formulas = openpyxl.load_workbook(io.BytesIO(content), read_only=True) if has_formulas else None
        return {
            name: _unmerged(_lines(path, values[name], formulas[name] if formulas else None), merged)
            for name, (merged, _) in layouts.items()
        }


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (LookupError, OSError, SyntaxError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path} is not a sound xlsx workbook ({error}). Save it again, as xlsx or CSV.") from None


def _layout(path: Path, xml: bytes) -> tuple[list[Range], bool]:
    """A sheet's merged ranges, and whether it has formulas. Rows that are only formatted do not count as rows."""
    if xml.count(b"<row") > _SHEET_ROWS + 1:  # One may be <rowBreaks>.
        raise too_long(path)
    if xml.count(b"row>") > MAX_ROWS + 1 and sum(bool(_VALUE.search(row)) for row in xml.split(b"row>")) > MAX_ROWS + 1:
        raise too_long(path)
    return [range_boundaries(found.decode()) for found in _MERGED.findall(xml)], bool(_FORMULA.search(xml))


def _lines(path: Path, values: Any, formulas: Any) -> Iterator[Line]:
    for sheet in filter(None, (values, formulas)):
        sheet.reset_dimensions()  # Some writers understate them, which would drop rows.
    typed_rows = formulas.iter_rows(values_only=True) if formulas else repeat(())
    with _readable(path):
        for number, (row, typed) in enumerate(zip(values.iter_rows(), typed_rows, strict=False), start=1):
            if number > _SHEET_ROWS:
                raise too_long(path)
            if row and any(cells := list(map(_as_shown, row, typed or repeat(None)))):
                while not cells[-1]:
                    cells.pop()
                yield number, cells


def _as_shown(cell: Any, typed: object) -> str:
    value = cell.value
    if value is None:
        # A formula whose value is "" has the type str.
        return UNCALCULATED if typed is not None and cell.data_type != "str" else ""
    if type(value) in (int, float) and value % 1 == 0:
        zeros = re.fullmatch("0+", cell.number_format)  # An id shown as 007 is stored as 7.
        return str(int(value)).zfill(len(zeros[0]) if zeros else 0)
    return str(value)


def _unmerged(lines: Iterator[Line], merged: list[Range]) -> Iterator[Line]:
    """The rows, with a merged cell's value in every cell that it covers."""
    waiting = sorted(merged, key=lambda area: -area[1])
    current: dict[Range, str] = {}
    for number, cells in lines:
        while waiting and waiting[-1][1] <= number:
            left, top, _, _ = area = waiting.pop()
            current[area] = cells[left - 1] if top == number and left <= len(cells) else ""
        current = {area: value for area, value in current.items() if area[3] >= number}
        for (left, _, right, _), value in current.items():
            cells += [""] * (right - len(cells))
            cells[left - 1 : right] = [value, *[Spanned(value)] * (right - left)]
        yield number, cells
