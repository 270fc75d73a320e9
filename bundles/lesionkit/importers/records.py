"""The rows of a cohort's tables, with one name for each kind of column."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lesionkit.cohort.columns import column_name, headed
from lesionkit.cohort.labels import is_blank
from lesionkit.cohort.tables import Table, find_table, no_header, plain_name
from lesionkit.errors import UserError, choice

Places = dict[str, int]

_COLUMNS = {
    "idh": r"idh1?((_mutation)?_status|_wt_wild_type)?",
    "diagnosis": r"(final_pathologic_)?diagnosis(_who_2021)?|subtypes?",
    "codeletion": r"1p_?19q",
    "tumor_type": r"tumou?r_type",
    "significance": r"significance|clinsig",
    "site": r"site(_id|_no_.*)?|center|centre",
    "field_strength": r"(magnetic_)?field(_strength)?",
    "cohort": r"cohort(_name.*)?",
}
_LABELS = ("idh", "diagnosis", "tumor_type", "significance", "risk")
"""The user's own choice of `label` takes the place of these."""
_CHOOSABLE = ("case_id", "label", "grade_group", "gleason", "domain")


@dataclass(frozen=True, eq=False)
class Record:
    table: Path
    line: int
    cells: Mapping[str, str]

    @property
    def place(self) -> str:
        return f"{self.table.name}, line {self.line}"


def read_records(paths: Iterable[Path], key: str, spellings: Sequence[str], columns: Mapping[str, str]) -> list[Record]:
    """The rows of a public cohort's tables. Its names tell who the patient is."""
    for name in columns:
        choice("A name in --columns, for a public cohort,", name, _CHOOSABLE)
    return records_of(find_tables(paths, key, spellings, columns))


def records_of(tables: Iterable[tuple[Table, Places]]) -> list[Record]:
    return [Record(table.path, line, cells) for table, places in tables for line, cells in table.rows(places)]


def find_tables(
    paths: Iterable[Path], key: str, spellings: Sequence[str], columns: Mapping[str, str]
) -> list[tuple[Table, Places]]:
    """Each table, and where its columns are. `key` is the first of `spellings` that it has, or the user's `case_id`."""
    chosen = {key if name == "case_id" else name: header for name, header in columns.items()}
    keys = [re.escape(plain_name(chosen[key])), *spellings] if key in chosen else spellings

    def is_header(cells: list[str]) -> bool:
        return sum(map(bool, cells)) > 1 and any(_matching(cells, spelling) for spelling in keys)

    tables = []
    for path in paths:
        if (table := find_table(path, is_header)) is None:
            raise UserError(f'{no_header(path, key)} For another name, add --columns "{{case_id:YOUR HEADER}}".')
        tables.append(table)
    for name, header in chosen.items():
        if not any(headed(table, header) for table in tables):
            raise UserError(f"--columns gives {header!r} for {name}, but no table in --labels has that column.")
    return [(table, _places(table, key, keys, chosen)) for table in tables]


def _matching(header: Sequence[str], pattern: str) -> list[int]:
    return [index for index, cell in enumerate(header) if re.fullmatch(pattern, plain_name(cell))]


def _places(table: Table, key: str, keys: Sequence[str], chosen: Mapping[str, str]) -> Places:
    given = {name: found for name, header in chosen.items() if (found := headed(table, header))}
    taken = {index for found in given.values() for index in found}
    candidates = [_matching(table.header, spelling) for spelling in keys]
    free = [[index for index in found if index not in taken] for found in candidates]
    given.setdefault(key, next(filter(None, [*free, *candidates])))
    settled = {"", *given, *(_LABELS if "label" in given else ())}
    others = defaultdict(list)
    for index, header in enumerate(table.header):
        names = (name for name, pattern in _COLUMNS.items() if re.fullmatch(pattern, plain_name(header)))
        if (name := next(names, column_name(header))) not in settled and index not in {*taken, *given[key]}:
            others[name].append(index)
    return {name: table.only(name, found) for name, found in (others | given).items()}


def first_given(rows: Iterable[Mapping[str, str]], *columns: str) -> str:
    """The first cell that says something, trying each of `columns` in all `rows` before the next."""
    rows = list(rows)
    return next((row[name] for name in columns for row in rows if not is_blank(row.get(name, ""))), "")
