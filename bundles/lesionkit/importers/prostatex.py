"""PROSTATEx and PROSTATEx-2: one row a finding."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.points import given_point
from lesionkit.importers.prostate_links import split_off_links
from lesionkit.importers.prostatex_series import DESCRIPTIONS, choose_series, series_by_patient
from lesionkit.importers.records import SAME_POINT_MM, TableRow, agreed, first_given, read_records
from lesionkit.importers.survey import Entry, Importer, ImportRequest, LeftOut, Survey
from lesionkit.importers.tasks import PROSTATE_TASKS


@dataclass(frozen=True)
class MarkedPoint:
    point: np.ndarray
    records: list[TableRow]


def _survey(request: ImportRequest) -> Survey:
    tables, patients = split_off_links(request.tables)
    if not tables:
        raise UserError(
            "PROSTATEx has no masks, so it needs its table of findings: --labels ProstateX-Findings-Train.csv."
        )
    survey = Survey(read_records(tables, "proxid", ["proxid"], request.columns))
    findings, series = _findings(survey.records), series_by_patient(request.folder, request.sequences)
    if not series:
        return survey
    for patient in sorted(series.keys() - findings.keys()):
        survey.leave_out(patient, LeftOut("a patient with no finding in the tables"))
    for patient in sorted(findings):
        for number, finding in enumerate(findings[patient], start=1):
            case_id, rows = f"{patient}_{number}", [record.cells for record in finding.records]
            try:
                if patient not in series:
                    raise LeftOut(f"no {' or '.join(request.sequences)} series of the patient is in the folder")
                cells = choose_series(series[patient], finding.point, request) | {"point_lps": rows[0]["pos"]}
                cells |= {"grade_group": agreed(finding.records, "grade_group"), "fid": first_given(rows, "fid")}
                survey.entries.append(Entry(case_id, patients[patient], cells, finding.records, {"site": "RUMC"}))
            except LeftOut as why:
                survey.leave_out(case_id, why)
    chosen = sum(any(" " in str(e.cells.get(f"{name}_candidates")) for name in DESCRIPTIONS) for e in survey.entries)
    if chosen:
        survey.notes.append(
            f"{chosen} finding(s) had several series of one sequence, and got the last that covers them."
        )
    return survey


def _findings(records: Sequence[TableRow]) -> dict[str, list[MarkedPoint]]:
    """Findings are told apart by position, because some patients have one `fid` twice."""
    findings: dict[str, list[MarkedPoint]] = defaultdict(list)
    for record in records:
        point, known = _point(record), findings[record.cells["proxid"]]
        if same := next((one for one in known if np.linalg.norm(one.point - point) < SAME_POINT_MM), None):
            same.records.append(record)
        else:
            known.append(MarkedPoint(point, [record]))
    return findings


def _point(record: TableRow) -> np.ndarray:
    try:
        point = given_point({"point_lps": record.cells.get("pos")})
    except UserError as error:
        raise UserError(f"{record.place}, column pos: {error}.") from None
    if point is None:
        raise UserError(f"{record.table} lacks the column pos, the position of each finding.")
    return point


PROSTATEX = Importer(
    _survey,
    PROSTATE_TASKS,
    example="ProstateX-0000/STUDY/4.000000-t2tsetra-00702/1-01.dcm",
    label_tables="the findings tables: PROSTATEx's has ClinSig, for --task significance, and PROSTATEx-2's has ggg",
    sequences=list(DESCRIPTIONS),
    not_clinical="pos|ijk|dim|worldmatrix|toplevel|spacingbetweenslices|voxelspacing|dcmser.*",
)
