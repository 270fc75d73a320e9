"""From a cohort's folder and tables to its manifest."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from lesionkit.cohort.columns import column_name, parse_columns
from lesionkit.cohort.exclusions import exclusions_file, require_replaceable, write_exclusions
from lesionkit.cohort.tables import table_file
from lesionkit.errors import UserError, choice
from lesionkit.files import relative_path, write_csv, write_text
from lesionkit.importers.clinical import ClinicalColumns, set_aside
from lesionkit.importers.cohorts import importer_of
from lesionkit.importers.column_names import is_manifest_column, kept_name
from lesionkit.importers.doubts import write_doubts
from lesionkit.importers.labelling import labelling_for, labels_of
from lesionkit.importers.records import first_given
from lesionkit.importers.summary import found_lines, lacking_lines, left_out_lines, next_line
from lesionkit.importers.survey import Entry, Importer, ImportRequest, LeftOut, Survey
from lesionkit.importers.tasks import TASKS
from lesionkit.spec.declaration import LESION_COLUMNS, LESION_PLACES


def build_manifest(
    name: str,
    folder: Path,
    tables: Sequence[Path] = (),
    task: str = "",
    output: Path | None = None,
    masks: Path | None = None,
    time_points: str = "",
    overwrite: bool = False,
    columns: str | Mapping[str, str] | None = None,
    classes: Sequence[str] = (),
    sequences: Sequence[str] = (),
    optional_sequences: Sequence[str] = (),
    series: Sequence[Path] = (),
    keep_unmarked: bool = False,
) -> str:
    """Write the manifest of the cohort `name`, and say what is in it and what was left out."""
    cohort = importer_of(name)
    options = {"masks": masks, "time_points": time_points, "series": series, "keep_unmarked": keep_unmarked}
    for option, value in options.items():
        if value and option not in cohort.options:
            raise UserError(f"--{option} does not apply to {name}.")
    source = TASKS[choice(f"--task for {name}", task or cohort.tasks[0], cohort.tasks)]
    wanted = _sequences(name, cohort, sequences) if sequences else source.sequences
    output = (output or folder / "manifest.csv").expanduser()
    request = ImportRequest(
        _existing_folder(folder),
        source,
        wanted,
        list(dict.fromkeys(map(_existing_file, tables))),
        masks and _existing_folder(masks),
        time_points and choice("--time_points", time_points, ["first", "all"]),
        parse_columns(columns),
        [
            choice("Each optional sequence must also be in --sequences. It", column_name(s), wanted)
            for s in optional_sequences
        ],
        classes,
        output,
        list(dict.fromkeys(map(_existing_file, series))),
        keep_unmarked,
    )
    if (header := request.columns.get("label")) and re.fullmatch(cohort.not_clinical, kept_name(header)):
        raise UserError(f"{header} cannot be the label: in {name}'s tables, it does not hold one value for each case.")
    if output.suffix.lower() != ".csv" or output.is_dir():
        raise UserError(f"--output must name a .csv file, not {output}.")
    for file in (output, exclusions_file(output)):
        if file.exists() and any(file.samefile(table_file(table)) for table in (*request.tables, *request.series)):
            raise UserError(f"{file} is one of the tables. Name another file with --output.")
    require_replaceable(exclusions_file(output))
    survey = cohort.survey(request)
    _leave_out_scanless(survey, wanted)
    if not survey.entries:
        like = f" of {name}, whose files are named like {cohort.example}" if cohort.example else ""
        why = [*left_out_lines(survey), *(survey.notes if survey.left_out else ()), *_doubts(cohort, request, survey)]
        raise UserError("\n".join([f"{folder} holds no complete case{like}.", *why]))
    labelling = labelling_for(request, survey.entries, task_given=bool(task))
    labels = labels_of(survey.entries, labelling)
    clinical = ClinicalColumns(survey.entries, request, cohort.not_clinical)
    home = output.parent.resolve()
    rows = [
        _row(entry, label, home) | kept
        for entry, label, kept in zip(survey.entries, labels, clinical.rows, strict=True)
    ]
    _fill_from_headers(rows, survey.entries)
    table = _table(rows, wanted)
    if not labelling.is_task:  # Training would check the label against it.
        table = table.rename(columns={"grade_group": set_aside("grade_group")})
    lines = [
        *found_lines(cohort, labelling, survey, labels),
        *lacking_lines(survey, request.optional_sequences),
        *clinical.lines(),
        *left_out_lines(survey),
        *survey.notes,
    ]
    written = _write(output, table, survey, overwrite)
    return "\n".join(
        [*lines, *_doubts(cohort, request, survey), written, next_line(request, labelling, labels, output)]
    )


def _doubts(cohort: Importer, request: ImportRequest, survey: Survey) -> list[str]:
    return write_doubts(request.output, survey.doubts, request.series) if "series" in cohort.options else []


def _sequences(name: str, cohort: Importer, typed: Sequence[str]) -> list[str]:
    sequences = [column_name(sequence) for sequence in typed]
    for text, sequence in zip(typed, sequences, strict=True):
        if cohort.sequences:
            choice(f"--sequences for {name}", sequence, cohort.sequences)
        elif not sequence or is_manifest_column(sequence):
            raise UserError(f"A sequence cannot be called {text!r}. Use letters or digits, and no other column's name.")
        if sequences.count(sequence) > 1:
            raise UserError(f"--sequences gives {sequence} twice. Keep one.")
    return sequences


def _leave_out_scanless(survey: Survey, sequences: Sequence[str]) -> None:
    """Even where every sequence is optional, a case needs one."""
    entries, survey.entries = survey.entries, []
    for entry in entries:
        if entry.cells.keys().isdisjoint(sequences):
            survey.leave_out(entry.case_id, LeftOut(f"no {', '.join(sequences)}"))
        else:
            survey.entries.append(entry)


def _existing_folder(path: Path) -> Path:
    if not path.expanduser().is_dir():
        raise UserError(f"There is no folder {path}.")
    return path.expanduser().resolve()


def _existing_file(path: Path) -> Path:
    if not table_file(path.expanduser()).is_file():
        raise UserError(f"There is no file {table_file(path)}.")
    return path.expanduser()


def _row(entry: Entry, label: str | None, folder: Path) -> dict[str, str]:
    known = [entry.facts, *(record.cells for record in entry.records)]
    domain = first_given(known, "domain", "site", "field_strength")
    cells = {
        name: relative_path(cell, folder) if isinstance(cell, Path) else cell for name, cell in entry.cells.items()
    }
    return {"case_id": entry.case_id, "patient_id": entry.patient_id, "label": label or "", "domain": domain} | cells


def _fill_from_headers(rows: Sequence[dict[str, str]], entries: Sequence[Entry]) -> None:
    """The domain has one source throughout, as a site and a field strength would make two domains of one."""
    sources = [] if any(row["domain"] for row in rows) else ["site", "field_strength"]
    domain = next((name for name in sources if any(entry.headers.get(name) for entry in entries)), "")
    for row, entry in zip(rows, entries, strict=True):
        row |= {name: row.get(name) or cell for name, cell in entry.headers.items()}
        row["domain"] = row["domain"] or entry.headers.get(domain, "")


def _table(rows: Sequence[Mapping[str, str]], sequences: Sequence[str]) -> pd.DataFrame:
    filled = {"label", *sequences, *(name for row in rows for name, cell in row.items() if cell)}
    if filled.isdisjoint(LESION_PLACES):
        filled.add("mask")
    order = dict.fromkeys(["case_id", "patient_id", *sequences, *LESION_COLUMNS, *(n for row in rows for n in row)])
    return pd.DataFrame(rows, columns=[name for name in order if name in filled]).fillna("")


def _write(output: Path, table: pd.DataFrame, survey: Survey, overwrite: bool) -> str:
    """What goes with a manifest is written only if the manifest is."""
    stays = output.exists() and not overwrite
    if stays and not _holds(output, table):
        raise UserError(f"{output} exists, and differs. Name another file with --output, or add --overwrite true.")
    for path, text in survey.series_lists.items():
        if not path.is_file() or path.read_bytes() != text.encode():  # A new date would empty the cache.
            write_text(path, text)
    if not stays:
        write_csv(output, table)
    left_out = [one for cases in survey.left_out.values() for one in cases]
    write_exclusions(output, zip(table["case_id"], table["patient_id"], strict=True), left_out)
    listed = (
        f"Those left out are in {exclusions_file(output)}, and the results of a study will count them.\n"
        if left_out
        else ""
    )
    return listed + (f"{output} is up to date." if stays else f"Wrote {output}.")


def _holds(file: Path, table: pd.DataFrame) -> bool:
    with TemporaryDirectory() as scratch:
        write_csv(fresh := Path(scratch, file.name), table)
        return fresh.read_bytes() == file.read_bytes()
