"""A plain folder with one subfolder a case, whose files are recognised by their names."""

from collections.abc import Iterator
from pathlib import Path

from lesionkit.errors import listing
from lesionkit.importers.folder_table import by_case, copied_cells, patients_of, read_own_tables
from lesionkit.importers.lesion_files import lesion_files
from lesionkit.importers.search import is_hidden, is_volume, one_each, walk
from lesionkit.importers.series_names import by_column
from lesionkit.importers.survey import Entry, Importer, ImportRequest, LeftOut, Survey
from lesionkit.importers.tasks import TASKS
from lesionkit.spec.declaration import POINT_COLUMNS


def _survey(request: ImportRequest) -> Survey:
    survey = Survey(read_own_tables(request))
    folders = {
        path.name: path for path in sorted(request.folder.iterdir()) if path.is_dir() and not is_hidden(path.name)
    }
    records = by_case(survey.records, folders)
    patients = patients_of({case: rows for case, rows in records.items() if case in folders})
    names_patients = any("patient_id" in record.cells for record in survey.records)
    for case, folder in folders.items():
        copied = copied_cells(records.get(case, []))
        try:
            files = _files(folder, request, has_point=any(copied[column] for column in POINT_COLUMNS))
            if names_patients and case not in patients:
                raise LeftOut("no table says who the patient is")
        except LeftOut as why:
            survey.leave_out(case, why)
            continue
        cells: dict[str, str | Path] = {**files, **copied}
        survey.entries.append(Entry(case, patients.get(case, case), cells, records.get(case, [])))
    for case in records:
        if case not in folders:
            survey.leave_out(case, LeftOut("in a table, but with no subfolder"))
    spellings = ((record.cells["case_id"], case) for case in folders for record in records.get(case, []))
    if matched := [f"{typed} = {case}" for typed, case in spellings if typed != case]:
        survey.notes.append(f"{len(matched)} row(s) spell their subfolder's name another way:{listing(matched)}")
    if not names_patients:
        survey.notes.append("Each case counts as its own patient. If some share one, give the table a patient_id.")
    return survey


def _files(folder: Path, request: ImportRequest, has_point: bool) -> dict[str, Path]:
    names = {path: path.name for path in _scans(folder)}
    found = by_column(names, request.sequences, folder.name)
    found["mask"] = found["mask"] or ([] if has_point else lesion_files(sorted(folder.iterdir())))
    try:
        return one_each(found, [*request.optional_sequences, *(["mask"] if has_point else [])])
    except LeftOut as why:
        unknown = sorted(names[path] for path in names.keys() - set().union(*found.values()))
        raise LeftOut(why.reason, why.detail or (f"not recognised: {', '.join(unknown)}" if unknown else "")) from None


def _scans(folder: Path) -> Iterator[Path]:
    """Volumes, and folders that may be DICOM series."""
    for parent, files in walk(folder):
        volumes = [parent / name for name in files if is_volume(name)]
        yield from volumes
        if files and not volumes and parent != folder:
            yield parent


FOLDER = Importer(
    _survey,
    list(TASKS),
    example="CASE/flair.nii.gz",
    label_tables="a table with the columns case_id (the subfolder's name) and label",
)
