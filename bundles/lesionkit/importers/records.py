"""The rows of a cohort's tables, with one name for each kind of column."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from lesionkit.cohort.labels import is_blank
from lesionkit.cohort.manifest import column_name
from lesionkit.cohort.tables import plain_name, read_table

_COLUMNS = {
    "idh": r"idh1?((_mutation)?_status|_wt_wild_type)?",
    "diagnosis": r"(final_pathologic_)?diagnosis(_who_2021)?|subtypes?",
    "codeletion": r"1p_?19q",
    "tumor_type": r"tumou?r_type",
    "significance": r"significance|clinsig",
    "site": r"site(_id|_no_.*)?|center|centre",
    "field_strength": r"(magnetic_)?field_strength",
}


@dataclass(frozen=True, eq=False)
class Record:
    table: Path
    line: int
    cells: Mapping[str, str]

    @property
    def place(self) -> str:
        return f"{self.table.name}, line {self.line}"


def read_records(tables: Iterable[Path], key: str, key_spellings: str = "") -> list[Record]:
    """The rows of all `tables`. Each must have the column `key`, or one that matches `key_spellings`."""
    columns = {key: key_spellings or key} | _COLUMNS

    def rename(header: str) -> str:
        names = (name for name, pattern in columns.items() if re.fullmatch(pattern, plain_name(header)))
        return next(names, column_name(header))

    return [Record(table, line, cells) for table in tables for line, cells in read_table(table, key, rename)]


def first_given(rows: Iterable[Mapping[str, str]], *columns: str) -> str:
    """The first cell that says something, trying each of `columns` in all `rows` before the next."""
    rows = list(rows)
    return next((row[name] for name in columns for row in rows if not is_blank(row.get(name, ""))), "")
