"""Reading a MONAI (Decathlon) JSON list as a table."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from lesionkit.cohort.cells import MAX_ROWS, read_bytes, too_long, trimmed
from lesionkit.cohort.columns import Columns, column_name, split_named
from lesionkit.cohort.tables import Table
from lesionkit.errors import UserError

Item = dict[str, Any]


def read_decathlon(path: Path, columns: Columns) -> Table:
    """An `image` list is bound to sequences only through the file's own `modality` names."""
    try:
        # Numbers stay as typed: the id 1.10 is not 1.1.
        content = json.loads(read_bytes(path), parse_float=str, parse_int=str, object_pairs_hook=_object)
        content = content if isinstance(content, dict) else {"training": content}
        sections = _sections(path, content, columns)
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply to be a list of cases.") from None
    if sum(map(len, sections.values())) > MAX_ROWS:
        raise too_long(path)
    return _table(path, list(_items(sections, content.get("modality"))))


def table_of_rows(rows: Sequence[Mapping[str, Any]], sequences: Sequence[str]) -> Table:
    """Paths start at the working folder. A row with no `case_id` gets its number."""
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise UserError("The data must be a list with one mapping for each case, which has the manifest's columns.")
    items = [{"case_id": number, **row} for number, row in enumerate(rows, start=1)]
    modality = {str(index): name for index, name in enumerate(sequences)}
    return _table(Path.cwd() / "the data", list(_items({"data": items}, modality)))


def _object(pairs: list[tuple[str, Any]]) -> Item:
    item = dict(pairs)
    if len(item) < len(pairs) and (lost := [key for key, value in pairs if item[key] != value]):
        raise ValueError(f"{lost[0]!r} is given twice in one object. Keep one.")
    return item


def _sections(path: Path, content: Item, columns: Columns) -> dict[str, list[Item]]:
    def holds_cases(value: Any) -> bool:
        if isinstance(value, dict):
            return "image" in value or "case_id" in columns.names(value) or holds_cases(list(value.values()))
        return isinstance(value, list) and any(map(holds_cases, value))

    def is_section(name: str, value: Any) -> bool:
        items = [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
        return bool(split_named(name)) or any(columns.names(item) for item in items) or holds_cases(value)

    sections = {name: value for name, value in content.items() if value and is_section(name, value)}
    for name, items in sections.items():
        if len(sections) > 1 and not split_named(name):
            raise UserError(
                f"{path} has cases under {name!r}, which is not the name of a split. "
                "Move them to training, validation or test."
            )
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise UserError(f"{path}: {name!r} must hold a list of objects, one for each case.")
    order = [None, "train", "val", "test"]
    return dict(sorted(sections.items(), key=lambda section: order.index(split_named(section[0]))))


def _items(sections: dict[str, list[Item]], modality: Any) -> Iterator[Item]:
    for section, items in sections.items():
        for item in items:
            given = {"split": split_named(section)} if len(sections) > 1 else {}
            if isinstance(item.get("image"), list) and isinstance(modality, dict):
                given |= {str(modality.get(str(index), "")): file for index, file in enumerate(item.pop("image"))}
            own = set(map(column_name, item))
            yield {key: value for key, value in given.items() if column_name(key) not in own} | item


def _table(path: Path, items: list[Item]) -> Table:
    """Keys that are spelled differently from case to case share a column."""
    headers: dict[tuple[str, int], str] = {}

    @cache
    def columns_of(keys: tuple[str, ...]) -> list[tuple[str, int]]:
        seen: Counter[str] = Counter()
        found = []
        for key in keys:
            seen[name := column_name(key)] += 1
            found.append((name, seen[name]))
            headers.setdefault(found[-1], key)
        return found

    rows = [dict(zip(columns_of(tuple(item)), item.values(), strict=True)) for item in items]
    lines = [(number, [_text(row.get(column)) for column in headers]) for number, row in enumerate(rows, start=1)]
    return Table(path, list(headers.values()), lines)


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        has_names = any(isinstance(item, str) and any(map(str.isalpha, item)) for item in value)
        return (", " if has_names else " ").join(map(str, value))
    return "" if value is None or value != value else trimmed(str(value))
