"""The user's tables of labels and lesions: which studies each row is about, and which rows are one lesion."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from lesionkit.cohort.columns import COLUMN_SPELLINGS, SECOND_CHOICES, headed
from lesionkit.cohort.tables import plain_name
from lesionkit.errors import UserError
from lesionkit.imaging.outlines.reading import with_marked_point
from lesionkit.imaging.points import given_point
from lesionkit.importers.folder_table import copied_cells, own_tables
from lesionkit.importers.pacs.studies import Studies, Study
from lesionkit.importers.records import SAME_POINT_MM, TableRow, meaning, records_of
from lesionkit.importers.survey import ImportRequest
from lesionkit.spec.declaration import LESION_COLUMNS
from lesionkit.spec.spelling import is_blank

_DICOM_ID, _STUDY_DATE = "dicom_id", "study_date"
_STUDY_IDS = r"study_?(instance_?)?uid|accession(_?(no|number))?"
_STUDY = rf"{_STUDY_IDS}|(study|mri?|scan|exam)_?date|date_of_(study|mri?|scan|exam)"


@dataclass(frozen=True, eq=False)
class Row:
    record: TableRow
    studies: Sequence[Study]
    """Those that it may be about."""
    case_id: str
    """The user's own name for the case, where that is not just the name of a patient or a study."""
    patient_id: str | None
    """Where the table, and not the headers, says who the patient is."""
    point: np.ndarray | None
    one_of_several: bool = False

    def cell(self, column: str) -> str:
        return "" if is_blank(cell := self.record.cells.get(column, "")) else cell

    @property
    def mask(self) -> str:
        """A column of that name may also just say yes or no."""
        return self.cell("mask") if re.search(r"[./\\]\D|[/\\]", self.cell("mask")) else ""

    @property
    def is_a_lesion(self) -> bool:
        """Other rows are about all of their study's lesions."""
        return bool(self.case_id) or self.point is not None or self.one_of_several

    @property
    def needs_one_study(self) -> bool:
        """A place in one examination is another place in the next."""
        is_placed = self.case_id or self.point is not None or self.mask or self.cell("mask_value")
        return bool(is_placed) or len({study.identity for study in self.studies}) > 1


def read_tables(request: ImportRequest) -> list[TableRow]:
    def typed(name: str) -> list[str]:
        return [re.escape(plain_name(request.columns[name]))] if name in request.columns else []

    patients = [COLUMN_SPELLINGS["patient_id"], SECOND_CHOICES["patient_id"]]
    keys = [
        COLUMN_SPELLINGS["case_id"],
        *typed("patient_id"),
        "id",
        *patients,
        *typed(_DICOM_ID),
        _DICOM_ID,
        _STUDY_IDS,
    ]
    ours = {name: header for name, header in request.columns.items() if name in (_DICOM_ID, _STUDY_DATE)}
    others = {name: header for name, header in request.columns.items() if name not in ours}
    tables = own_tables(replace(request, columns=others), keys)
    for name, header in ours.items():
        if not (having := [(table, places) for table, places in tables if headed(table, header)]):
            raise UserError(f"--columns gives {header!r} for {name}, but no table in --labels has that column.")
        for table, places in having:
            places[name] = table.only(name, headed(table, header))
    for table, places in tables:
        # Where the patient's column is the key, a second one, such as MRN, must not take its place.
        if "patient_id" not in others and re.fullmatch("|".join(patients), plain_name(table.header[places["case_id"]])):
            places["patient_id"] = places["case_id"]
    return records_of(tables, "case_id")


def joined(records: Sequence[TableRow], studies: Studies) -> list[Row]:
    rows = []
    for table in dict.fromkeys(record.table for record in records):
        own = [record for record in records if record.table == table]
        key = _key(own, studies)
        found = [_row(record, key, studies) for record in own]
        counts = Counter(study for row in found for study in row.studies)
        rows += [replace(row, one_of_several=any(counts[study] > 1 for study in row.studies)) for row in found]
    return rows


def _key(records: Sequence[TableRow], studies: Studies) -> str:
    """The column that holds the headers' ids."""
    if _DICOM_ID in records[0].cells:
        return _DICOM_ID
    if "patient_id" not in records[0].cells:
        return "case_id"
    by_case = [studies.called(record.cells["case_id"]) for record in records]
    by_patient = [studies.of_patient(record.cells["patient_id"]) for record in records]
    for record, cases, patients in zip(records, by_case, by_patient, strict=True):
        if cases and patients and cases[0].patient != patients[0].patient:
            raise UserError(
                f"{record.place}: the case {record.cells['case_id']} and the patient {record.cells['patient_id']} are "
                f'two patients of the export. Say which column has the scans\' ids: --columns "{{{_DICOM_ID}:HEADER}}".'
            )
    return "patient_id" if sum(map(bool, by_patient)) > sum(map(bool, by_case)) else "case_id"


def _row(record: TableRow, key: str, studies: Studies) -> Row:
    cells = record.cells
    found, by_case = studies.called(cells[key]), studies.called(cells["case_id"])
    names_scans = bool(both := [study for study in found if study in by_case])
    found = both or found
    for column, cell in cells.items():
        # A column headed Study may also hold the name of a trial.
        if (re.fullmatch(_STUDY, column) and not is_blank(cell)) or (column == "study" and cell[:1].isdigit()):
            found = [study for study in found if study.is_called(cell)]
    try:
        places = {name: cell for name, cell in copied_cells([record]).items() if name in LESION_COLUMNS and cell}
        point = given_point(with_marked_point(places))
    except UserError as error:
        raise UserError(f"{record.place}: {error}.") from None
    patient = cells.get("patient_id")
    own_name = "" if names_scans or cells["case_id"] == patient else cells["case_id"]
    if patient is not None and found and found[0] in studies.of_patient(patient):
        patient = None
    return Row(record, found, own_name, patient, point)


def lesions_of(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows about each lesion of one study. A study with no row is one lesion too."""
    lesions: list[list[Row]] = []
    for row in (row for row in rows if row.is_a_lesion):
        same = next((lesion for lesion in lesions if any(_same_lesion(row, other) for other in lesion)), None)
        if same is None:
            lesions.append([row])
        elif twin := next((other.record for other in same if other.record.table == row.record.table), None):
            raise UserError(
                f"{row.record.place}: the case {row.record.cells['case_id']} is repeated from line {twin.line}. "
                "Each row needs its own point, mask_value or study_date."
            )
        else:
            same.append(row)
    return [[*lesion, *(row for row in rows if not row.is_a_lesion)] for lesion in lesions or [[]]]


def _same_lesion(one: Row, other: Row) -> bool:
    if one.case_id and other.case_id:
        return one.case_id == other.case_id
    if one.point is not None and other.point is not None:
        return bool(np.linalg.norm(one.point - other.point) < SAME_POINT_MM)
    marks = {(row.point is None, row.mask, meaning(row.cell("mask_value"))) for row in (one, other)}
    return len(marks) == 1
