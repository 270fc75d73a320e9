"""Reading a table as people save it: CSV, TSV or xlsx, perhaps under a title."""

import io
import logging
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

from lesionkit.cohort import delimited
from lesionkit.cohort.cells import Line, Spanned, read_bytes, trimmed
from lesionkit.errors import UserError, listing
from lesionkit.files import unguarded
from lesionkit.spec.lists import typed_list

logger = logging.getLogger(__name__)

_TITLE_ROWS = 50

Row = tuple[int, dict[str, str]]
HeaderTest = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    lines: list[Line]
    """Each has a cell under every header."""

    def column(self, index: int) -> list[str]:
        return [cells[index] for _, cells in self.lines]

    def rows(self, places: Mapping[str, int]) -> list[Row]:
        return [(line, {name: cells[index] for name, index in places.items()}) for line, cells in self.lines]

    def only(self, name: str, indices: list[int], advice: str = "Keep one.") -> int:
        """The one column that means `name`."""
        if len(indices) > 1:
            twins = " and ".join(repr(self.header[index]) for index in indices)
            raise UserError(f"{self.path}: the columns {twins} both mean {name}. {advice}")
        return indices[0]


def plain_name(header: str) -> str:
    """`Case ID` and `case-id` both become `case_id`."""
    return re.sub(r"[\W_]+", "_", header.casefold()).strip("_")


def table_file(path: Path) -> Path:
    """The file behind a table's path, which may name a sheet: `cases.xlsx#Site A`."""
    return _file_and_sheet(path)[0]


def _file_and_sheet(path: Path) -> tuple[Path, str | None]:
    parts = re.fullmatch(r"(.*\.xls[xm])#([^/\\]+)", str(path), re.IGNORECASE)
    return (Path(parts[1]), parts[2]) if parts and not path.is_file() else (path, None)


def read_table(path: Path, key: str, rename: Callable[[str], str] = plain_name) -> list[Row]:
    """The rows under the header that has the column `key`, each with its line number. All cells are text.

    `rename` gives each header its name, or "" for a column to ignore.
    """

    def is_header(cells: list[str]) -> bool:
        names = list(map(rename, cells))
        return key in names and sum(map(bool, names)) > 1

    table = find_table(path, is_header)
    if table is None:
        raise no_header(path, key)
    names = list(map(rename, table.header))
    places = {name: [index for index, other in enumerate(names) if other == name] for name in filter(None, names)}
    return table.rows({name: table.only(name, indices) for name, indices in places.items()})


def no_header(path: Path, key: str, names: Sequence[str] = ()) -> UserError:
    """`names` are the columns that --columns can point to, where the table's reader takes that option."""
    problem = f"{path} has no header row with the column {key} and others."
    if len(found := _likely_header(path)) < 2:
        return UserError(
            f"{problem} Tables are CSV, TSV or xlsx, with two columns or more. Hidden sheets are not read."
        )
    advice = f"\n{columns_advice(names)}" if names else ""
    return UserError(f"{problem} These columns were found:{listing(found, 40)}{advice}")


def columns_advice(names: Sequence[str]) -> str:
    pairs = ",".join(f"{name}:YOUR HEADER" for name in names)
    return f'If your table has other names for them, say which is which with --columns "{{{pairs}}}".'


def _likely_header(path: Path) -> list[str]:
    """The first row that is about as full as any, and so is no title."""
    rows: list[list[str]] = []

    def note(cells: list[str]) -> bool:
        rows.append(list(filter(None, cells)))
        return False

    find_table(path, note)
    fullest = max(map(len, rows), default=0)
    return next((row for row in rows if len(row) > 0.7 * fullest), [])


def find_table(path: Path, is_header: HeaderTest) -> Table | None:
    """The table under the first row that passes as its header, if there is one."""
    file, sheet = _file_and_sheet(path)
    content = read_bytes(file)
    if zipfile.is_zipfile(io.BytesIO(content)):
        return _in_workbook(path, content, is_header)
    if sheet:
        raise UserError(f"{file} is not an xlsx workbook, so it has no sheet {sheet!r}.")
    text = delimited.text_lines(path, content)
    for separator in delimited.SEPARATORS:
        if header := _header(delimited.split_lines(path, text, separator), is_header):
            below = islice(delimited.split_lines(path, text, separator, header), 1, None)
            return Table(path, header[1], list(_body(path, header[1], below)))
    return None


def _in_workbook(path: Path, content: bytes, is_header: HeaderTest) -> Table | None:
    from lesionkit.cohort.workbook import visible_sheets

    file, chosen = _file_and_sheet(path)
    sheets = visible_sheets(file, content, chosen)
    found = {name: table for name, lines in sheets.items() if (table := _in_sheet(path, lines, is_header))}
    filled = [name for name, table in found.items() if table.lines]
    if len(filled) > 1:
        paths = [f"{file}#{name}" for name in filled]
        raise UserError(
            f"{file} has several sheets that could be the table: {', '.join(map(repr, filled))}. "
            f'Choose one, as in "{paths[0]}". To pool manifests, list them: "{typed_list(paths)}".'
        )
    if filled and (others := [name for name in sheets if name != filled[0]]):
        logger.info("%s: reading the sheet %s, and not %s.", file.name, filled[0], ", ".join(others))
    return found[filled[0]] if filled else next(iter(found.values()), None)


def _in_sheet(path: Path, lines: Iterator[Line], is_header: HeaderTest) -> Table | None:
    if not (top := _header(lines, is_header)):
        return None
    header, body = top[1], list(lines)
    # Under a heading such as "Scans" come the true headers, and the others are merged over both rows.
    while body and is_header(lower := _header_cells(body[0][1])) and set(lower) & set(header) - {""}:
        header = [low or high for low, high in zip_longest(lower, header, fillvalue="")]
        del body[0]
    width = max((len(cells) for _, cells in body), default=0)
    header += [""] * (width - len(header))  # A remark beside the table cannot have moved any cell.
    return Table(path, header, list(_body(path, header, body)))


def _header(lines: Iterator[Line], is_header: HeaderTest) -> Line | None:
    tops = ((line, _header_cells(cells)) for line, cells in islice(lines, _TITLE_ROWS))
    return next((top for top in tops if is_header(top[1])), None)


def _header_cells(cells: list[str]) -> list[str]:
    return ["" if isinstance(cell, Spanned) else trimmed(cell) for cell in cells]


def _body(path: Path, header: list[str], lines: Iterable[Line]) -> Iterator[Line]:
    width = len(header)
    for line, raw in lines:
        cells = [unguarded(trimmed(cell)) for cell in raw]
        if any(cells[width:]):
            raise UserError(
                f"{path}, line {line}: {len(cells)} cells under {width} headers. "
                "Put quotes round a cell that holds the separator."
            )
        cells = cells[:width] + [""] * (width - len(cells))
        if any(cells) and cells != header:
            yield line, cells
