"""PI-CAI's own list of the PROSTATEx scans that it holds, ProstateX-mapping.json."""

import re
from collections.abc import Sequence
from pathlib import Path

from lesionkit.errors import UserError
from lesionkit.files import read_json
from lesionkit.importers.aliases import Aliases


def split_off_links(tables: Sequence[Path]) -> tuple[list[Path], Aliases]:
    """The true tables, and the patients that the JSON files among `tables` join."""
    mappings = [path for path in tables if path.suffix.lower() == ".json"]
    patients = Aliases(pair for path in mappings for pair in _pairs(path))
    return [path for path in tables if path not in mappings], patients


def picai_patient(number: str) -> str:
    """A bare number could also be a patient of a pooled private cohort."""
    return f"PI-CAI-{number}"


def _pairs(path: Path) -> list[tuple[str, str]]:
    content = read_json(path)
    lines = [f"{scan} {study}" for scan, study in content.items()] if isinstance(content, dict) else [""]
    matches = [re.fullmatch(r"(ProstateX-\d+)\S* (\d+)_\d+", line) for line in lines]
    if not all(matches):
        raise UserError(f'{path} must hold pairs such as "ProstateX-0000_07-07-2011": "10000_1000000".')
    return [(match[1], picai_patient(match[2])) for match in matches if match]
