"""From a cohort's folder and tables to its manifest."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from lesionkit.cohort.case import LESION_COLUMNS
from lesionkit.cohort.columns import parse_columns
from lesionkit.cohort.tables import table_file
from lesionkit.errors import UserError, choice, listing
from lesionkit.files import write_csv
from lesionkit.importers.brain_cohorts import BRATS, EGD, LUMIERE, UCSF_PDGM, UPENN_GBM
from lesionkit.importers.folder import FOLDER
from lesionkit.importers.picai import PICAI
from lesionkit.importers.prostatex import PROSTATEX
from lesionkit.importers.records import first_given
from lesionkit.importers.summary import found_lines, left_out_lines
from lesionkit.importers.survey import Entry, Request
from lesionkit.importers.tasks import TASKS, Task

COHORTS = {
    "brats": BRATS,
    "ucsf-pdgm": UCSF_PDGM,
    "upenn-gbm": UPENN_GBM,
    "egd": EGD,
    "lumiere": LUMIERE,
    "prostatex": PROSTATEX,
    "pi-cai": PICAI,
    "folder": FOLDER,
}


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
) -> str:
    """Write the manifest of the cohort `name`, and say what is in it and what was left out."""
    cohort = COHORTS[choice("The cohort", name.lower().replace("_", "-"), COHORTS)]
    for option, value in {"masks": masks, "time_points": time_points}.items():
        if value and option not in cohort.options:
            raise UserError(f"--{option} does not apply to {name}.")
    request = Request(
        _existing_folder(folder),
        TASKS[choice(f"--task for {name}", task or cohort.tasks[0], cohort.tasks)],
        list(dict.fromkeys(map(_existing_file, tables))),
        masks and _existing_folder(masks),
        time_points and choice("--time_points", time_points, ["first", "all"]),
        parse_columns(columns),
    )
    output = (output or folder / "manifest.csv").expanduser()
    if output.suffix.lower() != ".csv" or output.is_dir():
        raise UserError(f"--output must name a .csv file, not {output}.")
    if output.exists() and any(output.samefile(table_file(table)) for table in request.tables):
        raise UserError(f"{output} is one of the tables. Name another file with --output.")
    survey = cohort.survey(request)
    if not survey.entries:
        problem = f"{folder} holds no complete case of {name}, whose files are named like {cohort.example}."
        raise UserError("\n".join([problem, *left_out_lines(survey), *(survey.notes if survey.left_out else ())]))
    labels = _labels(survey.entries, request.task)
    outcome = _write(output, _table(survey.entries, labels, request.task, output.parent.resolve()), overwrite)
    return "\n".join(
        [*found_lines(cohort, request.task, survey, labels), *left_out_lines(survey), *survey.notes, outcome]
    )


def _existing_folder(path: Path) -> Path:
    if not path.expanduser().is_dir():
        raise UserError(f"There is no folder {path}.")
    return path.expanduser().resolve()


def _existing_file(path: Path) -> Path:
    if not table_file(path.expanduser()).is_file():
        raise UserError(f"There is no file {table_file(path)}.")
    return path.expanduser()


def _labels(entries: Sequence[Entry], task: Task) -> list[str | None]:
    """Each entry's class. Every unknown or contradicted label is reported at once."""
    labels, problems = [], []
    for entry in entries:
        sources = {record.place: {**record.cells, **entry.facts} for record in entry.records}
        said: dict[str, str] = {}
        for place, cells in (sources or {"its files": dict(entry.facts)}).items():
            try:
                if label := task.label(cells):
                    said.setdefault(label, place)
            except UserError as error:
                problems.append(f"{place} (case {entry.case_id}): {error}")
        if len(said) > 1:
            problems.append(f"case {entry.case_id}: " + " but ".join(f"{at} says {it}" for it, at in said.items()))
        labels.append(next(iter(said), None))
    if problems:
        raise UserError(f"The labels for --task {task.name} have {len(problems)} problem(s):{listing(problems)}")
    return labels


def _table(entries: Sequence[Entry], labels: Sequence[str | None], task: Task, folder: Path) -> pd.DataFrame:
    rows = []
    for entry, label in zip(entries, labels, strict=True):
        known = [entry.facts, *(record.cells for record in entry.records)]
        domain = first_given(known, "domain", "site", "field_strength")
        cells = {
            name: _relative(cell, folder) if isinstance(cell, Path) else cell for name, cell in entry.cells.items()
        }
        rows.append(
            {"case_id": entry.case_id, "patient_id": entry.patient_id, "label": label, "domain": domain} | cells
        )
    table = pd.DataFrame(rows).fillna("")
    order = dict.fromkeys(["case_id", "patient_id", *task.sequences, *LESION_COLUMNS, *table])
    return table[[name for name in order if name in table and (name == "label" or table[name].ne("").any())]]


def _relative(path: Path, folder: Path) -> str:
    """No relative path leads to another drive."""
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()


def _write(output: Path, table: pd.DataFrame, overwrite: bool) -> str:
    if output.exists() and not overwrite:
        with TemporaryDirectory() as scratch:
            write_csv(fresh := Path(scratch, output.name), table)
            if fresh.read_bytes() == output.read_bytes():
                return f"{output} is up to date."
        raise UserError(f"{output} exists, and differs. Name another file with --output, or add --overwrite true.")
    write_csv(output, table)
    return f"Wrote {output}."
