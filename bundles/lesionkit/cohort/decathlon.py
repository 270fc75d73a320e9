"""Reading a MONAI (Decathlon) JSON list as manifest rows."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from lesionkit.cohort import tables
from lesionkit.errors import UserError
from lesionkit.files import read_json

_SECTIONS = {"training": "train", "validation": "val", "test": "test", "testing": "test"}


def read_decathlon(path: Path, rename: Callable[[str], str]) -> list[tables.Row]:
    """An `image` list is bound to sequences only through the file's own `modality` names."""
    tables.read_bytes(path)
    content = read_json(path)
    if not isinstance(content, dict):
        content = {"training": content}
    sections = {name: content[name] for name in _SECTIONS if content.get(name)}
    if not all(isinstance(items, list) and all(isinstance(i, dict) for i in items) for items in sections.values()):
        raise UserError(f"{path} must hold a list of objects, alone or under {', '.join(_SECTIONS)}.")
    if sum(map(len, sections.values())) > tables.MAX_ROWS:
        raise tables.too_long(path)
    modality = content.get("modality")
    rows: list[tables.Row] = []
    for section, items in sections.items():
        for item in items:
            if isinstance(item.get("image"), list) and isinstance(modality, dict):
                item = {modality.get(str(index), ""): file for index, file in enumerate(item["image"])} | item
            row = {rename(name): _text(value) for name, value in item.items() if rename(name)}
            if len(sections) > 1:
                row.setdefault("split", _SECTIONS[section])
            rows.append((len(rows) + 1, row))
    return rows


def _text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(str, value))
    return "" if value is None else str(value).strip()
