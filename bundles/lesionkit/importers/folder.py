"""A plain folder with one subfolder a case, whose files are recognised by their names."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

from lesionkit.cohort.manifest import COLUMN_SPELLINGS
from lesionkit.cohort.tables import plain_name
from lesionkit.errors import UserError
from lesionkit.importers.records import Record, first_given, read_records
from lesionkit.importers.search import VOLUME_SUFFIX, is_hidden, one_each, walk
from lesionkit.importers.survey import Cohort, Entry, LeftOut, Request, Survey
from lesionkit.importers.tasks import BRAIN, PROSTATE, TASKS

_SPELLINGS = {column: COLUMN_SPELLINGS.get(column, column) for column in (*BRAIN, *PROSTATE, "mask")}
_SPELLINGS["mask"] += "|glistrboost"  # REMBRANDT's masks bear the name of the program that drew them.
_ORGANS = {"brain", "head", "skull", "prostate", "gland"}
_POINTS = ("point_lps", "point_ras")
_COPIED = (*_POINTS, "mask_value", "split", "fold")


def _survey(request: Request) -> Survey:
    survey = Survey(read_records(request.tables, "case_id", f"{COLUMN_SPELLINGS['case_id']}|id"))
    records = _by_case(survey.records)
    for folder in sorted(path for path in request.folder.iterdir() if path.is_dir() and not is_hidden(path.name)):
        case = folder.name
        rows = [record.cells for record in records.get(case, [])]
        candidates = _candidates(folder, [*request.task.sequences, "mask"])
        if not candidates["mask"] and request.task.sequences == PROSTATE and first_given(rows, *_POINTS):
            del candidates["mask"]
        try:
            files = one_each(candidates)
            if len(set(files.values())) < len(files):
                twice = next(one for one, other in combinations(files.values(), 2) if one == other)
                raise LeftOut("one file's name fits two columns", twice.name)
        except LeftOut as why:
            survey.leave_out(case, why)
            continue
        cells: dict[str, str | Path] = {**files, **{column: first_given(rows, column) for column in _COPIED}}
        patient = next((row["patient_id"] for row in rows if row.get("patient_id")), case)
        survey.entries.append(Entry(case, patient, cells, records.get(case, [])))
    if not any(record.cells.get("patient_id") for record in survey.records):
        survey.notes.append("Each case counts as its own patient. If some share one, give the table a patient_id.")
    return survey


def _by_case(records: Sequence[Record]) -> dict[str, list[Record]]:
    found: dict[str, list[Record]] = {}
    for record in records:
        earlier = found.setdefault(case := record.cells["case_id"], [])
        if case and earlier and earlier[-1].table == record.table:
            raise UserError(f"{record.place}: the case {case} is repeated from line {earlier[-1].line}.")
        earlier.append(record)
    return found


def _candidates(folder: Path, columns: Sequence[str]) -> dict[str, list[Path]]:
    # The case's own name goes first, because it may hold a word such as T1, for a time point.
    case = re.compile(rf"^{re.escape(plain_name(folder.name))}(_|$)")
    named = {path: columns_named(case.sub("", plain_name(name))) for path, name in _scans(folder)}
    return {column: [path for path in named if column in named[path]] for column in columns}


def _scans(folder: Path) -> Iterator[tuple[Path, str]]:
    """Volumes, and folders that may be DICOM series, each with its bare name."""
    for parent, files in walk(folder):
        volumes = [match for name in files if (match := re.fullmatch(f"(.+?){VOLUME_SUFFIX}", name, re.IGNORECASE))]
        yield from ((parent / match[0], match[1]) for match in volumes)
        if files and not volumes and parent != folder:
            yield parent, parent.name


def columns_named(name: str) -> set[str]:
    """The columns that the words of a plain name spell. Two words go before one: `t2_flair` is no T2."""
    words, found = name.split("_"), set()
    organ = not _ORGANS.isdisjoint(words)
    while words:
        length = 2 if _spelled(words[:2]) else 1
        found |= _spelled(words[:length])
        words = words[length:]
    return set() if organ and "mask" in found else found


def _spelled(words: Sequence[str]) -> set[str]:
    return {column for column, pattern in _SPELLINGS.items() if re.fullmatch(pattern, "_".join(words))}


FOLDER = Cohort(
    _survey,
    list(TASKS),
    example="CASE/flair.nii.gz",
    label_tables="a table with the columns case_id (the subfolder's name) and label",
)
