"""Reading manifests: one row a lesion."""

import logging
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lesionkit import findings
from lesionkit.cohort.case import Case, files_among
from lesionkit.cohort.cells import UNCALCULATED, is_error, whole_number
from lesionkit.cohort.columns import SPLITS, Columns, column_name, headed, split_named
from lesionkit.cohort.decathlon import read_decathlon, table_of_rows
from lesionkit.cohort.patient_columns import may_be_the_patient
from lesionkit.cohort.patients import ambiguous_ids, patient_key, require_patient
from lesionkit.cohort.tables import Table, find_table, no_header, table_file
from lesionkit.errors import UserError, listing
from lesionkit.spec.declaration import LESION_COLUMNS, Declaration
from lesionkit.spec.spelling import is_blank

logger = logging.getLogger(__name__)

LabelReader = Callable[[Mapping[str, str]], str | None]

_DITTO = re.compile(r"""["'“”„\u2018\u2019〃″^]+|-+["|/]+-+|ditto|(same )?as above""", re.IGNORECASE)


@dataclass(frozen=True)
class ManifestReader:
    """Reads what `declaration` says that a model takes. `columns` gives the user's header for any of our columns."""

    declaration: Declaration
    labels: LabelReader
    columns: Mapping[str, str] = field(default_factory=dict)
    groups: Sequence[str] = ()
    groups_if_present: Sequence[str] = ()
    for_segmenter: Sequence[str] | None = None
    """With a segmenter, the further sequences that it reads. No column need then say where the lesion is."""

    @property
    def sequences(self) -> tuple[str, ...]:
        return (*self.declaration.sequences, *(self.for_segmenter or ()))

    def read(self, manifest: str | Path | Sequence[str | Path], check_leaks: bool = True) -> list[Case]:
        """The cases of one manifest, or of several pooled. Every faulty row is reported at once."""
        paths = [manifest] if isinstance(manifest, str | Path) else manifest
        wanted = self._columns(pooled=len(paths) > 1)
        return _cases(self, [_table(Path(path).expanduser().absolute(), wanted) for path in paths], wanted, check_leaks)

    def read_rows(self, rows: Sequence[Mapping[str, Any]], check_leaks: bool = True) -> list[Case]:
        """Cases as MONAI lists them. An `image` list has the sequences in their order."""
        table = table_of_rows(rows, self.declaration.sequences)
        return _cases(self, [table], self._columns(pooled=False), check_leaks)

    def _columns(self, pooled: bool) -> Columns:
        takes = self.declaration
        clinical = [*takes.covariate_names, *self.groups, *self.groups_if_present]
        optional = (*takes.optional_sequences, *(self.for_segmenter or ()))
        return Columns(self.sequences, self.columns, pooled, optional, clinical, self.for_segmenter is None)


def read_manifest(
    manifest: str | Path | Sequence[str | Path],
    sequences: Sequence[str],
    labels: LabelReader,
    check_leaks: bool = True,
    columns: Mapping[str, str] | None = None,
) -> list[Case]:
    """For scans and labels alone."""
    return ManifestReader(Declaration(tuple(sequences)), labels, columns or {}).read(manifest, check_leaks)


def _cases(reader: ManifestReader, tables: Sequence[Table], wanted: Columns, check_leaks: bool) -> list[Case]:
    sequences = reader.sequences
    wanted.require_chosen(tables)
    cases: list[Case] = []
    problems: list[str] = []
    places: dict[str, str] = {}
    for index, table in enumerate(tables):
        folder = table.path.parent
        ours = wanted.places(table)
        clinical = _clinical_places(reader, table, wanted, ours)
        _account_for_columns(table, ours, clinical, check_leaks)
        for (line, row), (_, cells) in zip(table.rows(ours), table.rows(clinical), strict=True):
            place = f"{table.path.name}, line {line}"
            try:
                case = _case(row, cells, folder, sequences, reader.labels, index)
                if case.case_id in places:
                    raise UserError(f"this case_id is repeated from {places[case.case_id]}")
            except UserError as error:
                problems.append(f"{place} (case {row.get('case_id') or '?'}): {error}")
                continue
            places[case.case_id] = place
            cases.append(case)
    cases = _with_one_spelling(cases)
    if check_leaks:
        problems += _leaks(cases, sequences)
    if problems:
        raise UserError(f"The manifest has {len(problems)} problem(s):{listing(problems)}")
    return cases


def _table(path: Path, columns: Columns) -> Table:
    if not table_file(path).is_file():
        raise UserError(f"There is no manifest at {table_file(path)}. Name one with --manifest.")

    def is_incomplete_header(cells: list[str]) -> bool:
        return sum(map(bool, cells)) > 1 and bool(columns.names(cells))

    table: Table | None
    if table_file(path).suffix.lower() == ".json":
        table = read_decathlon(path, columns)
    else:  # An incomplete header serves to say what it lacks.
        table = find_table(path, columns.is_header) or find_table(path, is_incomplete_header)
    if table is None:
        raise no_header(path, columns.chosen.get("case_id", "case_id"), columns.needed)
    if not table.lines:
        raise UserError(f"{path} has no cases.")
    return table


def _clinical_places(reader: ManifestReader, table: Table, columns: Columns, ours: Mapping[str, int]) -> dict[str, int]:
    places = {}
    for name, header in columns.clinical.items():
        if found := headed(table, header) or ([ours[name]] if name in ours else []):
            places[name] = table.only(name, found)
        elif name in (*reader.declaration.covariate_names, *reader.groups):
            raise UserError(
                f"{table.path} lacks the column {header}. It has: {', '.join(filter(None, table.header))}. "
                f'If it has another name, say so with --columns "{{{name}:YOUR HEADER}}".'
            )
    for name in reader.declaration.covariate_names:
        if meaning := next((key for key, place in ours.items() if place == places[name] and key != "domain"), None):
            raise UserError(f"The covariate {name} is also the {meaning} column, and would give the answer away.")
    return places


def _account_for_columns(
    table: Table, places: Mapping[str, int], clinical: Mapping[str, int], check_leaks: bool
) -> None:
    unused = {
        index: header or f"column {index + 1}"
        for index, header in enumerate(table.header)
        if index not in places.values() and (header or any(table.column(index)))
    }
    if names := [header for index, header in unused.items() if index not in clinical.values()]:
        logger.info("%s: these columns are not used: %s.", table.path.name, ", ".join(names))
    for name in ("patient_id", "split"):
        if name in places and column_name(header := table.header[places[name]]) != name:
            logger.info("%s: the column %s is the %s.", table.path.name, header, name)
    if check_leaks and "patient_id" not in places:
        refuse_possible_patients(table, unused, table.column(places["case_id"]))


def refuse_possible_patients(table: Table, unused: Mapping[int, str], case_ids: list[str]) -> None:
    if suspects := [i for i in unused if may_be_the_patient(table.header[i], table.column(i), case_ids)]:
        header = table.header[suspects[0]]
        way = f'add --columns "{{patient_id:{header}}}"' if header else "give it the header patient_id"
        raise UserError(
            f"{table.path} has no patient_id column, but {' or '.join(repr(unused[i]) for i in suspects)} may say "
            f"who the patient is. If so, {way}. "
            'If each case is a different patient, add --columns "{patient_id:case_id}".'
        )


def _case(
    row: dict[str, str], cells: dict[str, str], folder: Path, sequences: Sequence[str], labels: LabelReader, index: int
) -> Case:
    for name, cell in (*row.items(), *cells.items()):
        _require_value(name, cell)
    if not row["case_id"]:
        raise UserError("case_id is empty")
    if (patient := row.get("patient_id", row["case_id"])) != row["case_id"]:
        require_patient(patient)
    inputs = {name: row[name] for name in (*sequences, *LESION_COLUMNS) if name in row and not is_blank(row[name])}
    inputs |= {name: located(cell, folder) for name, cell in files_among(inputs).items()}
    return Case(
        case_id=row["case_id"],
        patient_id=patient,
        inputs=inputs,
        label=labels(row),
        split=_split(row.get("split", "")),
        fold=_fold(row.get("fold", "")),
        domain=row.get("domain") or None,
        cells=cells,
        manifest=index,
    )


def _require_value(name: str, cell: str) -> None:
    if cell == UNCALCULATED:
        raise UserError(f"{name} is a formula with no stored value. Open the file in a spreadsheet program and save it")
    if is_error(cell) and (name in ("case_id", "patient_id", "domain") or not is_blank(cell)):
        raise UserError(f"{name} is the spreadsheet error {cell}. Mend the formula, or type the value")
    if _DITTO.fullmatch(cell):
        raise UserError(f"{name} is a ditto mark. Write the value out")


def located(typed: str, folder: Path) -> str:
    path = str(folder / os.path.expanduser(typed.replace("\\", "/")))  # noqa: PTH111 (Path's raises on ~nobody)
    if path.isascii():
        return path
    # macOS stores an accent apart from its letter, while spreadsheets join them.
    spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next(filter(os.path.exists, spellings), path)


def _split(typed: str) -> str | None:
    if typed and not split_named(typed):
        raise UserError(f"unknown split {typed!r}. Valid: {', '.join(SPLITS)}")
    return split_named(typed)


def _fold(typed: str) -> int | None:
    number = whole_number(typed)
    if typed and (number is None or number < 0):
        raise UserError(f"fold {typed!r} is not a whole number from 0 upwards")
    return number


def _with_one_spelling(cases: list[Case]) -> list[Case]:
    patients = _first_spellings((case.patient_id for case in cases), patient_key)
    domains = _first_spellings((case.domain for case in cases if case.domain), _domain_key)
    if merged := [f"{typed} = {first}" for typed, first in patients.items() if typed.casefold() != first.casefold()]:
        findings.warn(
            f"{len(merged)} patient id(s) differ from another only in zeros, accents, spaces or punctuation, and count "
            "as the same patient. If they are different people, give them ids that differ by a letter.",
            merged,
        )
    if all(typed == first for typed, first in (*patients.items(), *domains.items())):
        return cases
    return [replace(c, patient_id=patients[c.patient_id], domain=domains.get(c.domain or "")) for c in cases]


def _first_spellings(names: Iterable[str], key: Callable[[str], str]) -> dict[str, str]:
    first: dict[str, str] = {}
    return {name: first.setdefault(key(name), name) for name in dict.fromkeys(names)}


def _domain_key(domain: str) -> str:
    """`3T`, `3 t` and `3.0 Tesla` are one domain."""
    return patient_key(re.sub(r"(?<=\d)([.,]0+)?\s*t(esla)?\b", "t", domain, flags=re.IGNORECASE))


def _leaks(cases: Sequence[Case], sequences: Sequence[str]) -> Iterator[str]:
    if any(case.patient_id != case.case_id for case in cases):
        yield from ambiguous_ids(dict.fromkeys(case.patient_id for case in cases))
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
