"""Keeping the cache under its limit, by removing what has gone unused for longest."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# The folder may be one that holds a user's own files too.
_ENTRY = re.compile(r"([0-9a-f]{2})/\1[0-9a-f]{22,62}\.(crop|features|npz)|masks/[0-9a-f]{24}\.nii\.gz")
_CLOCK_SLACK_SECONDS = 0.05


def mark_used(entry: Path) -> None:
    with suppress(OSError):  # The cache may be another user's.
        os.utime(entry)


def _entries(folder: Path) -> Iterator[tuple[float, int, Path]]:
    for file in folder.glob("*/*"):
        with suppress(OSError):  # Another run has removed it.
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
                file.unlink()
                excess -= size
