"""The user's table of series, which takes the place of the rules. A list of doubts is such a table, once marked."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from lesionkit.cohort.cells import whole_number
from lesionkit.cohort.columns import column_name
from lesionkit.cohort.tables import read_table
from lesionkit.errors import UserError, choice, listing
from lesionkit.importers.pacs.series import DicomSeries, Outline
from lesionkit.importers.pacs.studies import Studies, Study
from lesionkit.spec.spelling import tidy

Candidate = DicomSeries | Outline
STUDY, MASK = "study", "mask"
"""In the column `sequence`, beside the sequences themselves."""

_EVERYONE = ("*", "all")
_NONE = "none"
_SPELLINGS = {
    "patient_id": "mrn|id|case_id",
    "study": "study_(instance_)?(uid|date)|date|accession(_(no|number))?",
    "series": "series_?(number|no|uid|description)",
}
_YES, _NO = "x|y|yes|true|wahr|vrai|ja|oui|use|ok|[✓✔×]", "|-|n|no|false|falsch|faux|nein|non"


def _column(header: str) -> str:
    name = column_name(header)
    name = next((ours for ours, pattern in _SPELLINGS.items() if re.fullmatch(pattern, name)), name)
    return name if name in (*_SPELLINGS, "sequence", "use") else ""


def read_overrides(tables: Iterable[Path], sequences: Sequence[str]) -> dict[str, dict[str, str]]:
    """The rows that count, by their places. They are read before the export is, which takes a while."""
    rows, problems = {}, []
    for table in tables:
        marked = 0
        for line, row in read_table(table, "sequence", _column):
            if missing := [name for name in ("patient_id", "series") if name not in row]:
                raise UserError(f"{table} lacks the column {missing[0]}. It needs patient_id, sequence and series.")
            place = f"{table.name}, line {line}"
            try:
                if _is_marked(row.get("use", "x")):
                    marked += 1
                    sequence = choice("sequence", column_name(row["sequence"]), [*sequences, MASK, STUDY])
                    rows[place if place not in rows else f"{table}, line {line}"] = row | {"sequence": sequence}
            except UserError as error:
                problems.append(f"{place}: {error}")
        if not marked and not problems:
            raise UserError(f"{table} chooses nothing. Put an x in the column use, in the rows that are right.")
    _refuse(problems)
    return rows


def _is_marked(cell: str) -> bool:
    if re.fullmatch(_YES, tidy(cell)) or whole_number(cell) == 1:
        return True
    if re.fullmatch(_NO, tidy(cell)) or whole_number(cell) == 0:
        return False
    raise UserError(f"use is {cell!r}. Put an x there, or leave it empty")


def _refuse(problems: Sequence[str]) -> None:
    if problems:
        raise UserError(f"The table of series has {len(problems)} problem(s):{listing(problems)}")


class Overrides:
    """A row for one patient must fit. A row for all counts where it fits, and gives way to a patient's own."""

    def __init__(self, rows: dict[str, dict[str, str]], studies: Studies) -> None:
        self.chosen_studies: set[Study] = set()
        self._own: dict[Study, dict[str, list[Candidate]]] = defaultdict(dict)
        self._general: dict[Study, dict[str, list[Candidate]]] = defaultdict(dict)
        problems = []
        for place, row in rows.items():
            try:
                if row["patient_id"].lower() in _EVERYONE and row["sequence"] != STUDY:
                    self._add_general(row, _narrowed(studies.all, row))
                else:
                    self._add_own(row, _narrowed(_of_patient(studies, row), row))
            except UserError as error:
                problems.append(f"{place}: {error}")
        _refuse(problems)

    def named(self, study: Study) -> dict[str, list[Candidate]]:
        """An empty list says that the study has no such scan."""
        return self._general[study] | self._own[study]

    def _add_general(self, row: dict[str, str], studies: Sequence[Study]) -> None:
        fitting = {study: found for study in studies if (found := _called(study, row)) or _says_none(row)}
        if not fitting:
            raise UserError(f"no study has a series {row['series']!r}")
        for study, found in fitting.items():
            earlier = self._general[study].setdefault(row["sequence"], [])
            earlier += [one for one in found if one not in earlier]

    def _add_own(self, row: dict[str, str], studies: Sequence[Study]) -> None:
        sequence = row["sequence"]
        if sequence != STUDY and not _says_none(row):
            studies = [study for study in studies if _called(study, row)]
        if not studies:
            raise UserError(f"{row['patient_id']} has no series {row['series']!r}")
        if len(studies) > 1:
            raise UserError(f"this fits several studies. Put one under study: {', '.join(s.name for s in studies)}")
        if sequence == STUDY:
            self.chosen_studies.add(studies[0])
            return
        found = [] if _says_none(row) else _called(studies[0], row)
        if len(found) > 1:
            raise UserError(f"{row['series']!r} fits several series. Give one of: {', '.join(s.uid for s in found)}")
        if self._own[studies[0]].setdefault(sequence, found) != found:
            raise UserError(f"an earlier row gives {row['patient_id']} another {sequence}. Keep one")


def _says_none(row: dict[str, str]) -> bool:
    return row["series"].lower() == _NONE


def _of_patient(studies: Studies, row: dict[str, str]) -> Sequence[Study]:
    if not row["patient_id"]:
        raise UserError("patient_id is empty. Give the patient, or * for all")
    if not (found := studies.called(row["patient_id"])):
        raise UserError(f"the export has no patient {row['patient_id']}")
    return found


def _narrowed(studies: Sequence[Study], row: dict[str, str]) -> Sequence[Study]:
    if (typed := row.get("study")) and not (studies := [study for study in studies if study.is_called(typed)]):
        raise UserError(f"{row['patient_id']} has no study {typed!r}. Give its date as 20240131, or its UID")
    return studies


def _called(study: Study, row: dict[str, str]) -> list[Candidate]:
    if not row["series"]:
        raise UserError(f"series is empty. Give its number, UID or description, or {_NONE}")
    typed = tidy(row["series"] if (number := whole_number(row["series"])) is None else str(number))
    among: Sequence[Candidate] = study.outlines if row["sequence"] == MASK else study.series
    return [one for one in among if typed in map(tidy, one.names)]
