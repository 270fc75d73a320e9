"""Reading manifests: one row a lesion."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lesionkit.cohort.case import LESION_COLUMNS, Case
from lesionkit.cohort.decathlon import read_decathlon
from lesionkit.cohort.labels import is_blank
from lesionkit.cohort.tables import Row, plain_name, read_table
from lesionkit.errors import UserError, listing

LabelReader = Callable[[Mapping[str, str]], str | None]

COLUMN_SPELLINGS = {
    "case_id": "case_?id|case",
    "patient_id": "(patient|subject|participant)(_?id)?",
    "flair": "flair|t2_?flair|t2f",
    "t2": "t2|t2w",
    "t1": "t1|t1w|t1n",
    "t1c": "t1_?(c|ce|gd|post)|ct1",
    "mask": "mask|seg|segmentation",
    "grade_group": "grade_?group|ggg|isup",
    "gleason": "gleason(_score)?",
}
_OTHER_COLUMNS = (*LESION_COLUMNS, "label", "split", "fold", "domain")
_SPLITS = {"train": "train|training", "val": "val|valid|validation", "test": "test|testing"}


def column_name(header: str) -> str:
    name = plain_name(header)
    return next((column for column, pattern in COLUMN_SPELLINGS.items() if re.fullmatch(pattern, name)), name)


def read_manifest(
    manifest: str | Path | Sequence[str | Path], sequences: Sequence[str], labels: LabelReader, check_leaks: bool = True
) -> list[Case]:
    """The cases of one manifest, or of several pooled. Every faulty row is reported at once."""
    paths = [manifest] if isinstance(manifest, str | Path) else manifest
    cases: list[Case] = []
    problems: list[str] = []
    places: dict[str, str] = {}
    for index, path in enumerate(Path(path).expanduser().absolute() for path in paths):
        for line, row in _read_rows(path, sequences):
            place = f"{path.name}, line {line}"
            try:
                case = _case(row, path.parent, sequences, labels, index)
                if case.case_id in places:
                    raise UserError(f"this case_id is repeated from {places[case.case_id]}")
            except UserError as error:
                problems.append(f"{place} (case {row.get('case_id') or '?'}): {error}")
                continue
            places[case.case_id] = place
            cases.append(case)
    cases = _with_one_spelling_a_patient(cases)
    problems += _leaks(cases, sequences) if check_leaks else ()
    if problems:
        raise UserError(f"The manifest has {len(problems)} problem(s):{listing(problems)}")
    return cases


def _read_rows(path: Path, sequences: Sequence[str]) -> list[Row]:
    if not path.is_file():
        raise UserError(f"There is no manifest at {path}. Name one with --manifest.")
    known = {*sequences, *_OTHER_COLUMNS, "case_id", "patient_id", "grade_group", "gleason"}

    def rename(header: str) -> str:
        return name if (name := column_name(header)) in known else ""

    rows = read_decathlon(path, rename) if path.suffix.lower() == ".json" else read_table(path, "case_id", rename)
    if not rows:
        raise UserError(f"{path} has no cases.")
    columns = {name for _, row in rows for name in row}
    missing = [name for name in sequences if name not in columns]
    if not columns & {"mask", "point_lps", "point_ras"}:
        missing.append("mask (or point_lps, point_ras)")
    if missing:
        raise UserError(f"{path} lacks the column(s) {', '.join(missing)}. It has: {', '.join(sorted(columns))}.")
    return rows


def _case(row: dict[str, str], folder: Path, sequences: Sequence[str], labels: LabelReader, index: int) -> Case:
    if not row.get("case_id"):
        raise UserError("case_id is empty")
    inputs = {name: row[name] for name in (*sequences, *LESION_COLUMNS) if not is_blank(row.get(name, ""))}
    for name in inputs.keys() & {*sequences, "mask"}:
        inputs[name] = _located(inputs[name], folder)
    return Case(
        case_id=row["case_id"],
        patient_id=row.get("patient_id") or row["case_id"],
        inputs=inputs,
        label=labels(row),
        split=_split(row.get("split", "")),
        fold=_fold(row.get("fold", "")),
        domain=row.get("domain") or None,
        manifest=index,
    )


def _located(typed: str, folder: Path) -> str:
    path = str(folder / Path(typed.replace("\\", "/")).expanduser())
    if path.isascii():
        return path
    # macOS stores an accent apart from its letter, while spreadsheets join them.
    spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next(filter(os.path.exists, spellings), path)


def _split(typed: str) -> str | None:
    for name, pattern in _SPLITS.items():
        if re.fullmatch(pattern, typed.casefold()):
            return name
    if typed:
        raise UserError(f"unknown split {typed!r}. Valid: {', '.join(_SPLITS)}")
    return None


def _fold(typed: str) -> int | None:
    if number := re.fullmatch(r"(\d+)([.,]0+)?", typed):
        return int(number[1])
    if typed:
        raise UserError(f"fold {typed!r} is not a whole number from 0")
    return None


def patient_key(patient_id: str) -> str:
    """`P01` and `p01` count as one patient: taking them for two could leak."""
    return unicodedata.normalize("NFKC", patient_id).casefold()


def _with_one_spelling_a_patient(cases: list[Case]) -> list[Case]:
    first: dict[str, str] = {}
    return [replace(case, patient_id=first.setdefault(patient_key(case.patient_id), case.patient_id)) for case in cases]


def _leaks(cases: Sequence[Case], sequences: Sequence[str]) -> Iterator[str]:
    yield from split_conflicts(cases)
    owners: dict[tuple[int, str], Case] = {}
    for case in cases:
        for path in (case.inputs[name] for name in sequences if name in case.inputs):
            owner = owners.setdefault((case.manifest, os.path.normpath(path)), case)
            if owner.patient_id != case.patient_id:
                yield f"{path} is under two patients, {owner.patient_id} and {case.patient_id}. Use one patient_id"
                break


def split_conflicts(cases: Sequence[Case]) -> Iterator[str]:
    for column in ("split", "fold"):
        given = defaultdict(set)
        for case in cases:
            if (value := getattr(case, column)) is not None:
                given[case.patient_id].add(str(value))
        for patient, values in given.items():
            if len(values) > 1:
                yield f"patient {patient} is in more than one {column}: {' and '.join(sorted(values))}"
