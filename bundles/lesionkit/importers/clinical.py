"""The tables' other columns, which the manifest keeps for `covariates` and `groups`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from lesionkit.errors import listing
from lesionkit.importers.column_names import USUAL_NAMES, is_reserved
from lesionkit.importers.records import dispute, is_missing, meaning
from lesionkit.importers.survey import Entry, ImportRequest
from lesionkit.spec.spelling import is_blank, tidy

_SEXES = {"female": "f|w|female|woman", "male": "m|male|man"}


def set_aside(name: str) -> str:
    """A name that training reads only when it is asked to."""
    return f"source_{name}"


class ClinicalColumns:
    """`rows` has the cells of each entry. Where its tables disagree, the cell is blank, and `lines` says so."""

    def __init__(self, entries: Sequence[Entry], request: ImportRequest, not_clinical: str) -> None:
        found = dict.fromkeys(name for entry in entries for record in entry.records for name in record.clinical)
        copied = {name for entry in entries for name, cell in entry.cells.items() if isinstance(cell, str)}
        self._names = {
            name: set_aside(name) if is_reserved(name, request.sequences) else name
            for name in found
            if name not in copied and not re.fullmatch(not_clinical, name)
        }
        for name in self._names:
            while self._names[name] != name and self._names[name] in found:
                self._names[name] = set_aside(self._names[name])
        self._disputes: dict[str, list[str]] = defaultdict(list)
        self.rows = [{kept: self._cell(entry, name) for name, kept in self._names.items()} for entry in entries]

    def _cell(self, entry: Entry, name: str) -> str:
        said: dict[object, tuple[str, str]] = {}
        for record in entry.records:
            if cell := _tidied(name, record.clinical.get(name, "")):
                said.setdefault(meaning(cell), (record.place, cell))
        if len(said) > 1:
            self._disputes[self._names[name]].append(f"case {entry.case_id}: {dispute(said.values())}")
            return ""
        return next((cell for _, cell in said.values()), "")

    def lines(self) -> Iterator[str]:
        if kept := [name for name in self._names.values() if any(row[name] for row in self.rows)]:
            yield f"Kept from the tables: {', '.join(kept)}."
        for name, disputes in self._disputes.items():
            problem = f"The tables disagree on {name} for {len(disputes)} case(s)"
            yield f"{problem}, whose cells are left blank:{listing(disputes)}"
        if others := sorted({row.get("sex", "") for row in self.rows} - {"", *_SEXES}):
            yield f"sex also has {', '.join(others)}, copied as typed. To pool cohorts, write female or male."


def _tidied(name: str, cell: str) -> str:
    if is_missing(cell) or (name in USUAL_NAMES and is_blank(cell)):
        return ""
    spellings = _SEXES if name == "sex" else {}
    return next((word for word, pattern in spellings.items() if re.fullmatch(pattern, tidy(cell))), cell)
