"""Another's answers for our cases, such as a reader's scores or a tool's probabilities, as people save them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from lesionkit.cohort.columns import column_name, headed
from lesionkit.cohort.patients import patient_key
from lesionkit.cohort.tables import Table, find_table, no_header, table_file
from lesionkit.errors import UserError, choice, listing
from lesionkit.spec.kinds import KINDS
from lesionkit.spec.spelling import is_missing, tidy
from scipy.stats import rankdata

_CHANCE = r"p|pr|probs?|proba|probability|risk"
_WORD = rf"(?:(?:pred|predicted) )?(?:{_CHANCE}|score|logit|confidence|likelihood|rating)"
_ROUNDING = 0.02


@dataclass(frozen=True)
class Reading:
    """What the user has said of their tables."""

    case_id: str = ""
    """The header of the ids."""
    scores: Sequence[str] = ()
    """Headers of columns that are each one comparator."""
    higher: str = ""
    """The class that a higher score stands for."""


@dataclass(frozen=True)
class Answers:
    name: str
    table: pd.DataFrame
    """`case_id`, and `p_CLASS` for each class. Scores that are no probabilities are given as ranks from 0 to 1."""
    probabilistic: bool
    notes: list[str]
    """How the table was understood."""
    headers: Sequence[str]


def read_answers(path: Path, classes: Sequence[str], case_ids: Iterable[str], reading: Reading) -> list[Answers]:
    """One for the table, or one for each of `reading.scores` that it has. Ids are respelt as in `case_ids`."""
    table, name = _table(path, reading), table_file(path).stem + str(path).removeprefix(str(table_file(path)))
    id_column = table.only("case_id", headed(table, reading.case_id) or headed(table, "case_id"))
    ids = _respelt(table, id_column, set(case_ids))
    found = []
    for own_name, columns in _score_columns(table, id_column, classes, reading).items():
        values = pd.DataFrame({label: _numbers(table, index) for label, index in columns.items()}).assign(case_id=ids)
        values, notes = _usable(table, values)
        headers = {label: table.header[index] for label, index in columns.items()}
        in_percent = any("%" in "".join([table.header[index], *table.column(index)]) for index in columns.values())
        by_class, probabilistic = _by_class(values, classes, headers, in_percent)
        kind = "probabilities" if probabilistic else "scores that rank the cases"
        read = " and ".join(f"{header!r} for {label}" for label, header in headers.items())
        notes.insert(0, f"Read as {kind}, from {read}.")
        rows = pd.DataFrame(by_class, columns=[f"p_{label}" for label in classes]).assign(case_id=values.index)
        found.append(Answers(own_name or name, rows, probabilistic, notes, [*headers.values()]))
    return found


def _table(path: Path, reading: Reading) -> Table:
    def is_header(cells: list[str]) -> bool:
        names = {column_name(cell) for cell in cells if cell}
        return len(names) > 1 and not names.isdisjoint({"case_id", column_name(reading.case_id)} - {""})

    if (table := find_table(path, is_header)) is None:
        raise no_header(path, reading.case_id or "case_id", ["case_id"])
    return table


def _respelt(table: Table, column: int, ours: set[str]) -> list[str]:
    """A spreadsheet turns 007 into 7. Such an id is taken for ours if it can be no other, on either side."""
    typed = table.column(column)
    strays, unmatched = set(typed) - ours - {""}, ours - set(typed)
    counts = Counter(map(patient_key, ours)), Counter(map(patient_key, set(typed)))
    by_key = {key: one for one in unmatched if counts[0][key := patient_key(one)] == counts[1][key] == 1}
    ids = [by_key.get(patient_key(one), one) if one in strays else one for one in typed]
    if ours.isdisjoint(ids):
        raise UserError(
            f"{table.path} has none of the run's test cases. Its ids look like {', '.join(typed[:3]) or 'nothing'}, "
            f"and the run's like {', '.join(sorted(ours)[:3])}. Use the ids of the run's predictions.csv."
        )
    return ids


def _score_columns(table: Table, id_column: int, classes: Sequence[str], reading: Reading) -> dict[str, dict[str, int]]:
    """For each comparator in the table, the column of each class that has one. A table's only one has no name."""
    others = [index for index, header in enumerate(table.header) if header and index != id_column]
    said = {index: label for index in others for label in classes if _means(table.header[index], label)}
    spelt = {tidy(label): label for label in classes}
    higher = reading.higher and choice("--higher", spelt.get(tidy(reading.higher), reading.higher), classes)
    chosen = [table.only(one, found) for one in reading.scores if (found := headed(table, one))]
    if not chosen and (len(set(said.values())) == len(classes) or (len(classes) == 2 and len(said) > 1)):
        named = {label: [index for index in said if said[index] == label] for label in said.values()}
        return {
            "": {label: table.only(label, own, "Keep one, or choose with --scores.") for label, own in named.items()}
        }
    chosen = chosen or [*said] or (others if len(others) == 1 and not reading.scores else [])
    if len(classes) > 2 or not chosen or not (higher or said.keys() >= set(chosen)):
        raise _unclear(table, classes, chosen if len(classes) == 2 and chosen else others)
    for index in chosen:
        if higher and said.get(index, higher) != higher:
            raise UserError(
                f"{table.path}: the column {table.header[index]!r} is for {said[index]}, but --higher says {higher}. "
                "Rename the column, or leave --higher out."
            )
    return {table.header[index] if len(chosen) > 1 else "": {said.get(index, higher): index} for index in chosen}


def _means(header: str, label: str) -> bool:
    """`p_mutant`, `P(mutant)`, `Probability of mutant (%)`, `mutant score` and `mutant` all name their class."""
    name = re.escape(tidy(label))
    forms = rf"{_WORD}(?: of)?(?:[ :.]+{name}| ?\({name}\))|{name}(?:[ :.]+{_WORD})?"
    return re.fullmatch(rf"(?:{forms})(?: ?\(?%\)?)?", tidy(header)) is not None


def _unclear(table: Table, classes: Sequence[str], candidates: Sequence[int]) -> UserError:
    headers = [table.header[index] for index in candidates]
    if len(classes) > 2:
        advice = f"With {len(classes)} classes it needs a column for each: {', '.join(f'p_{c}' for c in classes)}."
    else:
        column = headers[0] if len(headers) == 1 else "COLUMN"
        advice = (
            f"If a higher value means {classes[1]}, add --scores {column!r} --higher {classes[1]!r}, or name the "
            f"column p_{classes[1]}. If it means {classes[0]}, give that class instead."
        )
    return UserError(f"{table.path} does not say which class its scores are for. It has:{listing(headers)}\n{advice}")


def _numbers(table: Table, column: int) -> Iterator[float]:
    if len({cell.endswith("%") for cell in table.column(column) if not is_missing(cell)}) > 1:
        raise UserError(f"{table.path}: only some cells of {table.header[column]} have a % sign. Write them all alike.")
    for line, cells in table.lines:
        try:
            yield np.nan if is_missing(cells[column]) else KINDS["number"].read(cells[column].removesuffix("%"), ())
        except UserError as error:
            raise UserError(f"{table.path}, line {line}, column {table.header[column]}: {error}.") from None


def _usable(table: Table, values: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """One row a case, under its id, and what to say of the rows that went."""
    seen = np.zeros(len(values), bool)
    if "seen" in table.header:  # As in our own predictions.csv.
        seen = np.array([tidy(cell) == "true" for cell in table.column(table.header.index("seen"))], bool)
    named, blank = values["case_id"].ne("").to_numpy(), values.isna().any(axis=1).to_numpy()
    kept = values[named & ~blank & ~seen].drop_duplicates()
    if len(twice := kept["case_id"][kept["case_id"].duplicated()].unique()):
        raise UserError(
            f"{table.path} has different scores for the same case. Keep one row a case, with a column for each "
            f"reader:{listing(twice, 5)}"
        )
    if kept.empty:
        raise UserError(f"{table.path} has no case to compare: each has no score, or is marked as seen in training.")
    reasons = {"have no score": (named & blank & ~seen).sum(), "are marked as seen in training": (named & seen).sum()}
    return kept.set_index("case_id"), [f"{n} row(s) {why}, and are left out." for why, n in reasons.items() if n]


def _by_class(
    values: pd.DataFrame, classes: Sequence[str], headers: Mapping[str, str], in_percent: bool
) -> tuple[np.ndarray, bool]:
    """(cases, classes), and whether those are probabilities."""
    given = values[[label for label in classes if label in headers]].to_numpy(float)
    if len(headers) > 1:
        for whole in (1, 100):
            if given.min() >= 0 and np.allclose(given.sum(axis=1), whole, rtol=_ROUNDING):
                return (given / whole).clip(0, 1), True
        if len(classes) > 2:
            return rankdata(given, axis=0) / (len(given) + 1), False
        label, column, probabilistic = classes[1], given[:, 1] - given[:, 0], False
    else:
        ((label, header),) = headers.items()
        column = given[:, 0] / (100 if in_percent and given.max() > 1 else 1)
        # A score may lie between 0 and 1 too, so the header must call it a probability.
        called = in_percent or re.search(rf"\b({_CHANCE})\b", tidy(header)) is not None
        probabilistic = bool(called and column.min() >= 0 and column.max() <= 1 and not np.isin(column, (0, 1)).all())
    column = column if probabilistic else rankdata(column) / (len(column) + 1)
    return np.column_stack([column if one == label else 1 - column for one in classes]), probabilistic
