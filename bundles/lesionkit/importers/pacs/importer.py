"""A PACS export in any layout: one row for each lesion of each study."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lesionkit.errors import UserError, listing
from lesionkit.imaging.dicom import quietly
from lesionkit.imaging.series_list import SERIES_SUFFIX
from lesionkit.importers.folder_table import copied_cells, file_named, patients_of
from lesionkit.importers.pacs.cells import SeriesPlaces
from lesionkit.importers.pacs.choosing import Chooser
from lesionkit.importers.pacs.export import Export, files_under, read_export
from lesionkit.importers.pacs.joining import Row, joined, lesions_of, read_tables
from lesionkit.importers.pacs.overrides import Overrides, read_overrides
from lesionkit.importers.pacs.rules import is_picture
from lesionkit.importers.pacs.studies import Studies, Study
from lesionkit.importers.records import TableRow
from lesionkit.importers.survey import Entry, Importer, ImportRequest, LeftOut, Survey
from lesionkit.importers.tasks import TASKS
from lesionkit.spec.declaration import LESION_PLACES, POINT_COLUMNS

_TABLES_AND_LISTS = (".csv", SERIES_SUFFIX)
_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".7z", ".rar", ".iso", ".dcm.gz")


def _survey(request: ImportRequest) -> Survey:
    survey, choices = Survey(read_tables(request)), read_overrides(request.series, request.sequences)
    folders = filter(None, (request.folder, request.masks))
    files = dict.fromkeys(file for folder in folders for file in files_under(folder))
    export = read_export([file for file in files if file.suffix.lower() not in _TABLES_AND_LISTS])
    with quietly():
        studies, places = Studies(export), SeriesPlaces(export, request.output)
        chooser = Chooser(request, Overrides(choices, studies))
        _Cases(survey, studies, chooser, places).gather()
        survey.notes += _passed_over(export, studies)
    if not studies.all:
        raise UserError("\n".join([f"{request.folder} holds no DICOM MR series.", *survey.notes]))
    _leave_out_unmarked(survey, request.keep_unmarked)
    if repeated := [case for case, count in Counter(entry.case_id for entry in survey.entries).items() if count > 1]:
        raise UserError(f"Several cases would be called {repeated[0]}. Give each row of the table its own case_id.")
    used = {cell for entry in survey.entries for cell in entry.cells.values()}
    survey.series_lists = {path: text for path, text in places.lists.items() if path in used}
    survey.doubts = list(chooser.doubts)
    return survey


class _Cases:
    """Gives every study, and every row of the tables, either an entry or a reason."""

    def __init__(self, survey: Survey, studies: Studies, chooser: Chooser, places: SeriesPlaces) -> None:
        self.survey, self.studies, self.chooser, self.places = survey, studies, chooser, places
        self.rows: dict[Study, list[Row]] = defaultdict(list)
        self.set_aside: dict[Study, LeftOut] = {}
        self.has_scans = {study for study in studies.all if any(chooser.candidates(study).values())}

    def gather(self) -> None:
        for patient, own in self.studies.by_patient.items():
            if patient:
                self._choose_among(own)
        rows = joined(self.survey.records, self.studies)
        self._share_out(rows)
        renamed = {s.case_id: [r.record for r in own if r.patient_id is not None] for s, own in self.rows.items()}
        patients = patients_of(renamed)
        for study in self.studies.all:
            is_placed = any(row.patient_id is None and "patient_id" in row.record.cells for row in self.rows[study])
            # Where a table says whose the scans are, a study that it lacks could be any of its patients'.
            patient = patients.get(study.case_id, study.patient if is_placed or not patients else "")
            lesions = lesions_of(self.rows[study])
            for number, lesion in enumerate(lesions, start=1):
                numbered = len(lesions) > 1 or any(row.point is not None for row in lesion)
                ours = f"{study.case_id}_{number}" if numbered else study.case_id
                case_id = next((row.case_id for row in lesion if row.case_id), ours)
                try:
                    self.survey.entries.append(self._entry(case_id, patient, study, lesion))
                except LeftOut as why:
                    self.survey.leave_out(case_id, why)
        if shared := [row.record.place for row in rows if sum(row in self.rows[s] for s in row.studies) > 1]:
            self.survey.notes.append(
                f"{len(shared)} row(s) name no study, so they apply to all the patient's studies. "
                f"To use only one, add a study_date column, or --time_points first:{listing(shared, 5)}"
            )

    def _choose_among(self, own: Sequence[Study]) -> None:
        chosen = self.chooser.overrides.chosen_studies.intersection(own)
        usable = [study for study in own if study in self.has_scans]
        if chosen:
            why = LeftOut("the table of series chooses another study of the patient")
            self.set_aside |= {study: why for study in own if study not in chosen}
        elif self.chooser.request.time_points == "first" and len(usable) > 1:
            if usable[0].is_before(usable[1]):
                self.set_aside |= dict.fromkeys(
                    usable[1:], LeftOut("a later time point (--time_points all keeps them)")
                )
            else:
                self.chooser.doubt_studies(usable)
                self.set_aside |= dict.fromkeys(usable, LeftOut("the headers do not say which study is the first"))

    def _share_out(self, rows: Sequence[Row]) -> None:
        absent: dict[str, list[Row]] = defaultdict(list)
        doubtful: dict[Study, LeftOut] = {}
        for row in rows:
            about = [study for study in row.studies if study not in self.set_aside] or row.studies[:1]
            about = [study for study in about if study in self.has_scans] or about
            if row.cell("mask_value") and not row.mask:
                about = [study for study in about if study.outlines] or about
            if not about:
                absent[row.record.cells["case_id"] or row.record.place].append(row)
            elif len(about) > 1 and row.needs_one_study:
                self.chooser.doubt_studies(about)
                doubtful |= dict.fromkeys(about, LeftOut("a row of the table fits several studies", row.record.place))
            else:
                for study in about:
                    self.rows[study].append(row)
        self.set_aside |= doubtful
        for case, own in absent.items():
            known = self.studies.called(case) or self.studies.of_patient(own[0].cell("patient_id"))
            why = "the patient has no such study" if known else "not in the export"
            # Two tables may list the same lesions.
            count = max(Counter(row.record.table for row in own).values())
            for name in [case] if count == 1 else (f"{case}_{number + 1}" for number in range(count)):
                self.survey.leave_out(name, LeftOut(f"in a table, but {why}"))

    def _entry(self, case_id: str, patient: str, study: Study, rows: Sequence[Row]) -> Entry:
        if study in self.set_aside:
            raise self.set_aside[study]
        if not patient:
            raise LeftOut("no table says who the patient is" if study.patient else "the headers name no patient")
        records = [row.record for row in rows]
        marked = next((row for row in rows if row.point is not None), None)
        # The tables' points are the same place, however each is spelled, so the first stands for all.
        cells = copied_cells([r.record if r is marked else _without_point(r.record) for r in rows])
        try:
            mask = self._mask(study, rows, str(cells["mask_value"]), marked is not None)
        finally:  # So that one run lists the doubts about both.
            chosen = self.chooser.series(study)
        for sequence, series in chosen.items():
            cells[sequence] = self.places.place(series, f"{study.case_id}_{sequence}")
            cells[f"{sequence}_series"] = series.number
        return Entry(case_id, patient, cells | ({"mask": mask} if mask else {}), records, headers=study.clinical())

    def _mask(self, study: Study, rows: Sequence[Row], mask_value: str, has_point: bool) -> Path | None:
        given = {file_named(row.mask, row.record) for row in rows if row.mask}
        if len(given) > 1:
            raise LeftOut("the tables name different masks")
        if given:
            if not (file := given.pop()).exists():
                raise LeftOut("the table's mask does not exist", file.name)
            return file
        outline = self.chooser.outline(study, mask_value, has_point)
        if mask_value and not outline and not has_point:
            raise LeftOut("no mask")
        return outline.file if outline else None


def _without_point(record: TableRow) -> TableRow:
    return replace(record, cells={name: cell for name, cell in record.cells.items() if name not in POINT_COLUMNS})


def _leave_out_unmarked(survey: Survey, keep: bool) -> None:
    """An export in which nothing is marked is kept whole, as its masks are yet to come."""
    unmarked = {e.case_id: None for e in survey.entries if not any(map(e.cells.get, LESION_PLACES))}
    if unmarked and (keep or len(unmarked) == len(survey.entries)):
        survey.notes.append(
            f"{len(unmarked)} case(s) have no mask and no point, and cannot be cropped as they are. "
            "Give --labels a column mask, point_lps or point_ras, or give the run a --segmenter."
        )
        return
    survey.entries = [entry for entry in survey.entries if entry.case_id not in unmarked]
    for case_id in unmarked:
        survey.leave_out(case_id, LeftOut("no mask or point (--keep_unmarked true keeps them)"))


def _passed_over(export: Export, studies: Studies) -> Iterator[str]:
    archives = [file for file in export.not_dicom if file.name.lower().endswith(_ARCHIVES)]
    counts = {
        "localizer(s) or picture(s)": sum(map(is_picture, export.series)),
        **{f"other file(s) of modality {kind}": n for kind, n in export.others.items()},
        "file(s) that are not DICOM": len(export.not_dicom),
    }
    passed = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    found = f"The headers show {len(export.series)} MR series in {len(studies.all)} study(ies)."
    yield f"{found} Passed over: {passed}." if passed else found
    for files, what in (
        (export.damaged, "DICOM file(s) are too damaged to tell their series. Replace or remove them"),
        (archives, "archive(s) must be unpacked to be read"),
        ([one.file for one in studies.stray_outlines], "mask(s) belong to no MR study in the export"),
    ):
        if files:
            yield f"{len(files)} {what}:{listing(files, 5)}"


DICOM = Importer(
    _survey,
    list(TASKS),
    example="",
    label_tables="a table with the columns patient_id (the headers' PatientID) and label",
    options=("masks", "time_points", "series", "keep_unmarked"),
    not_clinical="study|dicom_id",
)
