"""The rows of a cohort's tables, with one name for each kind of column."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lesionkit.cohort.columns import headed, split_named
from lesionkit.cohort.tables import Table, find_table, no_header, plain_name
from lesionkit.errors import UserError, choice
from lesionkit.imaging.loading import VOLUME_SUFFIXES
from lesionkit.importers.column_names import is_identifier, is_reserved, kept_name, read_name
from lesionkit.spec.spelling import is_blank, tidy

ColumnPlaces = dict[str, int]

SAME_POINT_MM = 0.1
CHOSEN_LABEL = "chosen label"
"""Among a row's cells, the one that --columns names as the label. No header is read as this."""
_LABELS = ("idh", "diagnosis", "tumor_type", "significance", "risk")
"""The user's own choice of `label` takes the place of these."""
_CHOOSABLE = ("case_id", "label", "grade_group", "gleason", "domain")
_MISSING = re.compile(r"|\?|#?n/?a|nan|null|not (available|applicable)|unknown")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


@dataclass(frozen=True, eq=False)
class TableRow:
    table: Path
    line: int
    cells: Mapping[str, str]
    clinical: Mapping[str, str]
    """The cells that a manifest may keep, under the names that it gives them."""

    @property
    def place(self) -> str:
        return f"{self.table.name}, line {self.line}"


def read_records(
    paths: Iterable[Path], key: str, spellings: Sequence[str], columns: Mapping[str, str]
) -> list[TableRow]:
    """The rows of a public cohort's tables. Its names tell who the patient is."""
    for name in columns:
        choice("For a public cohort, a name in --columns", name, _CHOOSABLE)
    return records_of(find_tables(paths, key, spellings, columns), key)


def records_of(tables: Iterable[tuple[Table, ColumnPlaces]], key: str) -> list[TableRow]:
    records = []
    for table, places in tables:
        rows = zip(table.rows(places), table.rows(_clinical_places(table, places, key)), strict=True)
        records += [TableRow(table.path, line, cells, clinical) for (line, cells), (_, clinical) in rows]
    return records


def _clinical_places(table: Table, places: ColumnPlaces, key: str) -> ColumnPlaces:
    read_as = {
        index: name for name, index in places.items() if name in (key, "patient_id", "split", "grade_group", "gleason")
    }
    found = defaultdict(list)
    for index, header in enumerate(table.header):
        name, cells = read_as.get(index, kept_name(header)), table.column(index)
        used = name in (key, "patient_id") or (name in ("label", "domain") and places.get(name) == index)
        if name and not used and not is_identifier(header, cells) and not _names_files(name, cells):
            found[name].append(index)
    # Of "Age at MRI" and "Age at diagnosis", neither is the age.
    return {
        name if len(indices) == 1 else plain_name(table.header[index]): index
        for name, indices in found.items()
        for index in indices
    }


def _names_files(name: str, cells: Sequence[str]) -> bool:
    has_paths = is_reserved(name, ()) and any(re.search(r"\w\w[/\\]", cell) for cell in cells)
    return has_paths or any(cell.lower().endswith(VOLUME_SUFFIXES) for cell in cells)


def find_tables(
    paths: Iterable[Path], key: str, spellings: Sequence[str], columns: Mapping[str, str]
) -> list[tuple[Table, ColumnPlaces]]:
    """Each table, and where its columns are. `key` is the first of `spellings` that it has, or the user's `case_id`."""
    chosen = {key if name == "case_id" else name: header for name, header in columns.items()}
    keys = [re.escape(plain_name(chosen[key])), *spellings] if key in chosen else spellings

    def is_header(cells: list[str]) -> bool:
        return sum(map(bool, cells)) > 1 and any(_matching(cells, spelling) for spelling in keys)

    tables = []
    for path in paths:
        if (table := find_table(path, is_header)) is None:
            raise no_header(path, columns.get("case_id", key), ["case_id", "label"])
        tables.append(table)
    for name, header in chosen.items():
        if not any(_headed(table, header) for table in tables):
            raise UserError(f"--columns gives {header!r} for {name}, but no table in --labels has that column.")
    return [(table, _places(table, key, keys, chosen)) for table in tables]


def _headed(table: Table, typed: str) -> list[int]:
    """`grade` also finds `WHO CNS Grade`, as the manifest would call it."""
    by_our_name = [index for index, header in enumerate(table.header) if kept_name(header) == plain_name(typed) != ""]
    return headed(table, typed) or by_our_name


def _matching(header: Sequence[str], pattern: str) -> list[int]:
    return [index for index, cell in enumerate(header) if re.fullmatch(pattern, plain_name(cell))]


def _places(table: Table, key: str, keys: Sequence[str], chosen: Mapping[str, str]) -> ColumnPlaces:
    given = {name: found for name, header in chosen.items() if (found := _headed(table, header))}
    taken = {index for found in given.values() for index in found}
    candidates = [_matching(table.header, spelling) for spelling in keys]
    free = [[index for index in found if index not in taken] for found in candidates]
    given.setdefault(key, next(filter(None, [*free, *candidates])))
    settled = {"", *given, *(_LABELS if "label" in given else ())}
    others = defaultdict(list)
    for index, header in enumerate(table.header):
        if (name := read_name(header)) not in settled and index not in {*taken, *given[key]}:
            others[name].append(index)
    places = {name: table.only(name, found) for name, found in (others | given).items()}
    return places | ({CHOSEN_LABEL: places["label"]} if "label" in given else {})


def first_given(rows: Iterable[Mapping[str, str]], *columns: str) -> str:
    """The first cell that says something, trying each of `columns` in all `rows` before the next."""
    rows = list(rows)
    return next((row[name] for name in columns for row in rows if not is_blank(row.get(name, ""))), "")


def agreed(records: Sequence[TableRow], column: str) -> str:
    """The cell of a column that decides a case's lesion or split, where a blank would be as wrong as a guess."""
    said: dict[object, TableRow] = {}
    for record in records:
        if not is_blank(cell := record.cells.get(column, "")):
            said.setdefault((column == "split" and split_named(cell)) or meaning(cell), record)
    if len(said) > 1:
        cells = ((record.place, record.cells[column]) for record in said.values())
        raise UserError(f"The tables disagree on a case's {column}: {dispute(cells)}.")
    return next((record.cells[column] for record in said.values()), "")


def dispute(said: Iterable[tuple[str, str]]) -> str:
    """From each row's place and its cell."""
    return " but ".join(f"{place} says {cell}" for place, cell in said)


def is_missing(cell: str) -> bool:
    """Narrower than a blank label: in a column that we do not know, `none`, `-` and `-1` may be findings."""
    return _MISSING.fullmatch(tidy(cell)) is not None


def meaning(cell: str) -> object:
    """What two spellings of one value share, such as 56 and 56.0."""
    return tuple(float(word.replace(",", ".")) if _NUMBER.fullmatch(word) else word for word in tidy(cell).split())
