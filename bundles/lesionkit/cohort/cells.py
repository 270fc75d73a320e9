"""What every format of table has in common: cells of text, and limits."""

import re
from decimal import Decimal
from pathlib import Path

from lesionkit.errors import UserError

MAX_ROWS = 1_000_000
MAX_BYTES = 2**30
UNCALCULATED = "#UNCALCULATED!"
"""Stands for a formula that was saved without its value."""

Line = tuple[int, list[str]]
"""A row's number in its file, and its cells."""

_INVISIBLE = "\u00ad\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\ufeff"
_ERROR = re.compile(r"#(N/A|NV|[A-ZÀ-Ý¡¿][A-ZÀ-Ý/0]+[!?])|Err:\d{3}")
_NUMBER = re.compile(r"[+-]?\d{1,30}([.,]\d*)?([eE][+-]?\d{1,2})?")


class Spanned(str):
    """The value of a merged cell, in a column other than its first."""


def trimmed(cell: str) -> str:
    """Without the spaces and invisible marks that pasting leaves at either end."""
    return cell.strip() if cell.isascii() else cell.strip().strip(_INVISIBLE).strip()


def is_error(cell: str) -> bool:
    """Whether a spreadsheet wrote this in place of a value, as it does `#REF!`."""
    return _ERROR.fullmatch(cell) is not None


def whole_number(cell: str) -> int | None:
    """2, whether it is written `2`, `2.0`, `2,0` or `2E+00`."""
    if not _NUMBER.fullmatch(cell):
        return None
    number = Decimal(cell.replace(",", "."))
    return int(number) if number == int(number) else None


def too_long(path: Path) -> UserError:
    return UserError(f"{path} has over {MAX_ROWS:,} rows, which is the limit.")


def too_large(path: Path) -> UserError:
    return UserError(f"{path} is over the limit of 1 GiB for a table.")


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise too_large(path)
    return path.read_bytes()
