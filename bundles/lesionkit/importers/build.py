"""From a cohort's folder and tables to its manifest."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from lesionkit.cohort.columns import column_name, parse_columns
from lesionkit.cohort.tables import table_file
from lesionkit.errors import UserError, choice
from lesionkit.files import relative_path, write_csv
from lesionkit.importers.clinical import ClinicalColumns, set_aside
from lesionkit.importers.cohorts import importer_of
from lesionkit.importers.column_names import is_manifest_column, kept_name
from lesionkit.importers.labelling import labelling_for, labels_of
from lesionkit.importers.records import first_given
from lesionkit.importers.summary import found_lines, lacking_lines, left_out_lines
from lesionkit.importers.survey import Entry, Importer, ImportRequest, LeftOut, Survey
from lesionkit.importers.tasks import TASKS
from lesionkit.spec.declaration import LESION_COLUMNS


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
) -> str:
    """Write the manifest of the cohort `name`, and say what is in it and what was left out."""
    cohort = importer_of(name)
    for option, value in {"masks": masks, "time_points": time_points}.items():
        if value and option not in cohort.options:
            raise UserError(f"--{option} does not apply to {name}.")
    source = TASKS[choice(f"--task for {name}", task or cohort.tasks[0], cohort.tasks)]
    wanted = _sequences(name, cohort, sequences) if sequences else source.sequences
    request = ImportRequest(
        _existing_folder(folder),
        source,
        wanted,
        list(dict.fromkeys(map(_existing_file, tables))),
        masks and _existing_folder(masks),
        time_points and choice("--time_points", time_points, ["first", "all"]),
        parse_columns(columns),
        [choice("--optional_sequences, as part of --sequences,", column_name(s), wanted) for s in optional_sequences],
        classes,
    )
    if (header := request.columns.get("label")) and re.fullmatch(cohort.not_clinical, kept_name(header)):
        raise UserError(f"{header} cannot be the label: in {name}'s tables, it does not hold one value for each case.")
    output = (output or folder / "manifest.csv").expanduser()
    if output.suffix.lower() != ".csv" or output.is_dir():
        raise UserError(f"--output must name a .csv file, not {output}.")
    if output.exists() and any(output.samefile(table_file(table)) for table in request.tables):
        raise UserError(f"{output} is one of the tables. Name another file with --output.")
    survey = cohort.survey(request)
    _leave_out_scanless(survey, wanted)
    if not survey.entries:
        problem = f"{folder} holds no complete case of {name}, whose files are named like {cohort.example}."
        raise UserError("\n".join([problem, *left_out_lines(survey), *(survey.notes if survey.left_out else ())]))
    labelling = labelling_for(request, survey.entries, task_given=bool(task))
    labels = labels_of(survey.entries, labelling)
    clinical = ClinicalColumns(survey.entries, request, cohort.not_clinical)
    home = output.parent.resolve()
    rows = [
        _row(entry, label, home) | kept
        for entry, label, kept in zip(survey.entries, labels, clinical.rows, strict=True)
    ]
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
    return "\n".join([*lines, _write(output, table, overwrite)])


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


def _table(rows: Sequence[Mapping[str, str]], sequences: Sequence[str]) -> pd.DataFrame:
    filled = {"label", *sequences, *(name for row in rows for name, cell in row.items() if cell)}
    order = dict.fromkeys(["case_id", "patient_id", *sequences, *LESION_COLUMNS, *(n for row in rows for n in row)])
    return pd.DataFrame(rows, columns=[name for name in order if name in filled]).fillna("")


def _write(output: Path, table: pd.DataFrame, overwrite: bool) -> str:
    if output.exists() and not overwrite:
        with TemporaryDirectory() as scratch:
            write_csv(fresh := Path(scratch, output.name), table)
            if fresh.read_bytes() == output.read_bytes():
                return f"{output} is up to date."
        raise UserError(f"{output} exists, and differs. Name another file with --output, or add --overwrite true.")
    write_csv(output, table)
    return f"Wrote {output}."
