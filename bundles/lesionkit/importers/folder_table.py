"""A plain folder's own tables: which rows are about which subfolder, and whose scans those are."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from lesionkit.cohort.columns import COLUMN_SPELLINGS
from lesionkit.cohort.manifest import located, refuse_possible_patients
from lesionkit.cohort.patients import ambiguous_ids, patient_key, require_patient
from lesionkit.cohort.tables import Table
from lesionkit.errors import UserError, listing
from lesionkit.importers.column_names import LabelColumns
from lesionkit.importers.records import ColumnPlaces, TableRow, agreed, dispute, find_tables, records_of
from lesionkit.importers.survey import ImportRequest
from lesionkit.spec.declaration import POINT_COLUMNS, is_markups

_COPIED = (*POINT_COLUMNS, "mask_value", "split", "fold")


def own_tables(request: ImportRequest, keys: Sequence[str]) -> list[tuple[Table, ColumnPlaces]]:
    """The patient's and the split's columns are found as a manifest's are."""
    columns = dict(request.columns)
    own = {"patient_id": columns.pop("patient_id")} if LabelColumns((), columns).each_case_is_a_patient else {}
    found = []
    for table, places in find_tables(request.tables, "case_id", keys, columns):
        chosen = {name: table.header[places[name]] for name in {"case_id", *columns} & places.keys()}
        places.pop("patient_id", None)
        found.append((table, LabelColumns((), chosen | own).places(table) | places))
    return found


def read_own_tables(request: ImportRequest) -> list[TableRow]:
    found = own_tables(request, [COLUMN_SPELLINGS["case_id"], "id"])
    if not any("patient_id" in places for _, places in found):
        for table, places in found:
            read = {places[name] for name in places.keys() & LabelColumns(()).known.keys()}
            unused = {
                index: header or f"column {index + 1}" for index, header in enumerate(table.header) if index not in read
            }
            refuse_possible_patients(table, unused, table.column(places["case_id"]))
    return records_of(found, "case_id")


def copied_cells(records: Sequence[TableRow]) -> dict[str, str | Path]:
    """What the rows say of a case's lesion and split. A file of markups is named from its table's folder."""
    cells: dict[str, str | Path] = {column: agreed(records, column) for column in _COPIED}
    for record in records:
        for column in POINT_COLUMNS:
            if is_markups(cell := record.cells.get(column, "")):
                cells[column] = file_named(cell, record)
    return cells


def file_named(cell: str, record: TableRow) -> Path:
    return Path(located(cell, record.table.parent)).resolve()


def by_case(records: Sequence[TableRow], folders: Collection[str]) -> dict[str, list[TableRow]]:
    """The rows about each case, under its subfolder's name if it has one. A spreadsheet makes 7 of the name 007."""
    found: dict[str, list[TableRow]] = defaultdict(list)
    alike = _by_key(folders)
    for table in dict.fromkeys(record.table for record in records):
        rows = [record for record in records if record.table == table]
        typed = _by_key(record.cells["case_id"] for record in rows)
        for record in rows:
            case = record.cells["case_id"]
            if len(near := alike.get(patient_key(case), set())) == len(typed[patient_key(case)]) == 1:
                (case,) = near
            earlier = found[case or record.place]
            if earlier and earlier[-1].table == table:
                raise UserError(f"{record.place}: the case {case} is repeated from line {earlier[-1].line}.")
            earlier.append(record)
    return dict(found)


def _by_key(names: Iterable[str]) -> dict[str, set[str]]:
    groups = defaultdict(set)
    for name in names:
        groups[patient_key(name)].add(name)
    return groups


def patients_of(cases: Mapping[str, Sequence[TableRow]]) -> dict[str, str]:
    """The patient of each case that is in a table of patients. Every doubt is reported at once."""
    patients: dict[str, str] = {}
    problems = []
    for case, records in cases.items():
        said = {record.place: record.cells["patient_id"] for record in records if "patient_id" in record.cells}
        for place, patient in said.items():
            try:
                if patient != case:
                    require_patient(patient)
            except UserError as error:
                problems.append(f"{place} (case {case}): {error}")
            patients.setdefault(case, patient)
        if len({patient_key(patient) for patient in said.values() if patient}) > 1:
            problems.append(f"case {case}: {dispute(said.items())}")
    one_spelling_each = {patient_key(patient): patient for patient in patients.values()}
    if problems := problems or list(ambiguous_ids(one_spelling_each.values())):
        raise UserError(f"The patients have {len(problems)} problem(s):{listing(problems)}")
    return patients
