"""The rows of a CSV or TSV file."""

import csv
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import charset_normalizer
from lesionkit.cohort.cells import MAX_ROWS, Line, too_long
from lesionkit.errors import UserError

SEPARATORS = ",;\t|"


def text_lines(path: Path, content: bytes) -> list[str]:
    if max(content.count(b"\n"), content.count(b"\r")) > MAX_ROWS + 1:
        raise too_long(path)
    readings = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=9)
    # Valid UTF-8 is UTF-8, though an invisible mark makes it rank lower.
    text = str(min(readings, key=lambda reading: reading.encoding == "cp1252", default=""))
    return io.StringIO(text, newline="").readlines()


def split_lines(path: Path, lines: list[str], separator: str, header: Line | None = None) -> Iterator[Line]:
    """Every row, or those from `header` on. Only then is the separator known, and a stray quote refused."""
    skipped, width = (header[0] - 1, len(header[1])) if header else (0, 0)
    # Only a quote that is still open reads on into the added line.
    reader = csv.reader(chain(lines[skipped:], [""]), delimiter=separator, skipinitialspace=True)
    first = skipped + 1
    try:
        for cells in reader:
            last = skipped + reader.line_num
            if first > len(lines):
                return
            if header and (last > len(lines) or separator in cells):
                raise _stray_quote(path, first, separator)
            if (
                header
                and last > first
                and _holds_rows(cells, lines[skipped] + lines[first - 1].partition('"')[0], separator, width)
            ):
                raise _stray_quote(path, first, separator)
            yield first, cells
            first = last + 1
    except csv.Error:  # The cell has grown past the reader's limit.
        if header:
            raise _stray_quote(path, first, separator) from None


def _holds_rows(cells: list[str], sample: str, separator: str, width: int) -> bool:
    """Whether a cell of several lines lies between two stray quotes, and is not a long note.

    It then has a row's worth of separators. Those of prose are followed by a space, and count only if most of
    those in `sample` are.
    """
    spaced = 2 * sample.count(f"{separator} ") > sample.count(separator)
    for column, cell in enumerate(cells):
        if "\n" in cell or "\r" in cell:
            count = cell.count(separator) - (0 if spaced else cell.count(f"{separator} "))
            if cell.startswith(separator) or count >= max(column, width // 2):
                return True
    return len(cells) > width


def _stray_quote(path: Path, line: int, separator: str) -> UserError:
    return UserError(
        f'{path}, line {line}: a quote (") is not closed, or is a ditto mark, so it takes in the cells or rows after '
        f"it. Remove it, or write the value out. If it is a true note, take the {separator!r} marks out of it."
    )
