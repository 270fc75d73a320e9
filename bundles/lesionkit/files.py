"""Writing files whole or not at all, with users' text kept as text."""

import hashlib
import json
import math
import os
import re
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd
from filelock import FileLock, Timeout
from lesionkit.errors import Damaged, UserError

RUN_LOCK = ".lock"
FOLDERS_IN_TEXT = re.compile(
    r"""(?<![^\s(\["'`=,])(?:file://)?(?:~?/|[A-Za-z]:[\\/]|\\\\)(?!\s)(?:[\\/]*[^\\/\n]*[^\\/\s(\["'`=,][\\/]+)+"""
)
"""The folders of an absolute path within a sentence, up to the file's own name."""
_FORMULA = r"(?![+-]?[\d.]+( -?[\d.]+)*$)[=+\-@\t\r]"  # A number, or a point, is harmless.
_TEXT_COLUMNS = ("case_id", "patient_id", "label", "prediction", "domain", "train_domain", "message", "model")


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete. `durable` also survives a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode())


def json_text(content: Any) -> str:
    """JSON in which an undefined number is null."""
    return json.dumps(_with_nulls(content), indent=2, allow_nan=False) + "\n"


def write_json(path: Path, content: Any) -> None:
    write_text(path, json_text(content))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply to be read.") from None


def read_stored(path: Path, version: int, keys: Collection[str], way_out: str) -> dict[str, Any]:
    """A JSON file of our own, of a format up to `version`, with `keys`."""
    try:
        content = read_json(path)
    except UserError:
        content = None
    stated = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(stated, int) and stated > version:
        raise UserError(f"{path} was written by a newer lesionkit. Upgrade to use it.")
    if not isinstance(stated, int) or not all(key in content for key in keys):
        raise Damaged(f"{path} is damaged, or is not lesionkit's. {way_out}")
    return content


def _with_nulls(content: Any) -> Any:
    if isinstance(content, dict):
        return {str(key): _with_nulls(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [_with_nulls(value) for value in content]
    return None if isinstance(content, float) and not math.isfinite(content) else content


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    guarded = table.copy()
    for name in table.columns:
        if not pd.api.types.is_numeric_dtype(table[name]):
            guarded[name] = [f"'{c}" if isinstance(c, str) and re.match(_FORMULA, c) else c for c in table[name]]
    write_text(path, guarded.to_csv(index=False, lineterminator="\n"))


def unguarded(cell: str) -> str:
    """Undo the apostrophe of `write_csv`."""
    return cell[1:] if cell.startswith("'") and re.match(_FORMULA, cell[1:]) else cell


def read_csv(path: Path) -> pd.DataFrame:
    """Read back a table of results, with its ids as typed."""
    text = dict.fromkeys(_TEXT_COLUMNS, unguarded)
    table = pd.read_csv(path, converters=text, keep_default_na=False, na_values=[""], float_precision="round_trip")
    for name in text.keys() & set(table.columns):
        table[name] = table[name].astype(object).fillna("").astype(str)
    return table


def file_name(text: str) -> str:
    """`text` as one harmless path component. Different texts get different names."""
    name = re.sub(r'[\x00-\x1f<>:"/\\|?*%]|^\.|\.$', lambda match: f"%{ord(match[0]):02X}", text)
    return name if len(name.encode()) <= 150 else f"{name[:32]}-{digest(text)}"


def relative_path(path: Path, folder: Path) -> str:
    """No relative path leads to another drive."""
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:24]


def seed_from(*parts: Any) -> int:
    """A seed for torch that depends on all of `parts`."""
    return int(digest(parts)[:15], 16)


def sha256(path: Path) -> str:
    checksum = hashlib.sha256()
    with path.open("rb") as stream:
        while chunk := stream.read(2**18):
            checksum.update(chunk)
    return checksum.hexdigest()


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder`. The lock dies with its process, so a killed run leaves none."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / RUN_LOCK).acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another run is using {folder}. Wait for it, or choose another folder.") from None
    with lock:
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        yield
