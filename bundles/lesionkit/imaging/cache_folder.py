"""The folder that all caches share. Other runs trim it, and its user may delete it, at any moment."""

import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from glob import iglob
from pathlib import Path

from lesionkit.files import replacing

_SCRATCH = "perturbed-crops-"
_PLACES = ("??", "masks", f"{_SCRATCH}*/??")
# The folder may be one that holds a user's own files too. A killed run leaves partial files and its scratch.
_ENTRY = re.compile(
    r"(([0-9a-f]{2})/\.?\2[0-9a-f]{22,62}\.(crop|features|npz)|masks/\.?[0-9a-f]{24}\.nii\.gz)(\.\w{8}\.partial)?"
)
_CLOCK_SLACK_SECONDS = 0.05


def entry_path(folder: Path, name: str, suffix: str) -> Path:
    return folder / name[:2] / f"{name}{suffix}"


def scratch_path(folder: Path) -> Path:
    """A cache within the cache, for entries that are of use once."""
    return folder / f"{_SCRATCH}{uuid.uuid4().hex}"


def store(entry: Path, *parts: bytes | memoryview) -> None:
    """Don't count on finding the entry afterwards."""
    folder = entry.parents[2 if entry.parents[1].name.startswith(_SCRATCH) else 1]
    if not folder.is_dir():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds patient data.
    # mkdir raises the second if a folder is deleted just as it finds it.
    with suppress(FileNotFoundError, FileExistsError), replacing(entry, durable=False) as stream:
        stream.writelines(parts)


def mark_used(entry: Path) -> None:
    with suppress(OSError):  # The cache may be another user's.
        os.utime(entry)


def _entries(folder: Path) -> Iterator[tuple[float, int, Path]]:
    for pattern in (f"{place}/{names}" for place in _PLACES for names in ("*", ".*")):
        for name in iglob(pattern, root_dir=folder):  # noqa: PTH207 (Path.glob fails on a folder that has just gone.)
            file = folder / name
            with suppress(OSError):
                if _ENTRY.fullmatch(f"{file.parent.name}/{file.name}"):
                    yield (found := file.stat()).st_mtime, found.st_size, file


@contextmanager
def within_limit(folder: Path, gb: float) -> Iterator[None]:
    """The span of a run. What it used stays, even over the limit, so that the same command stays quick."""
    started = time.time() - _CLOCK_SLACK_SECONDS
    try:
        yield
    finally:
        entries = sorted(_entries(folder))
        excess = sum(size for _, size, _ in entries) - gb * 2**30
        for used, size, file in entries:
            if excess <= 0 or used >= started:
                break
            with suppress(OSError):
                file.unlink(missing_ok=True)
                excess -= size
