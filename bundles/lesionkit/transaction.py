"""Replacing several files of a folder at once. After a kill at any moment, the old set or the new one is whole.

The new files are drafted apart. A journal then lists the moves, and whoever comes next finishes them.
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from lesionkit.files import read_json, write_json

TRANSACTION_LOCK = ".replacing.lock"
_JOURNAL, _DRAFT, _DISCARDED = ".replacing.json", ".draft", ".discarded"


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """An empty folder for new files. They are thrown away unless they are passed to `commit`."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / _DRAFT
    with FileLock(folder / TRANSACTION_LOCK):
        _follow_journal(folder)
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        try:
            yield draft
        finally:
            if not (folder / _JOURNAL).exists():
                shutil.rmtree(draft, ignore_errors=True)


def commit(draft: Path, new: Iterable[str], old: Iterable[str] = (), keep_in: Path | None = None) -> None:
    """Move `new` from `draft` to its parent, in place of `old`. These go to `keep_in`, or else are deleted.

    Call it while `drafting` in that parent.
    """
    folder, new = draft.parent, [name for name in new if (draft / name).exists()]
    moves = {
        "draft": draft.name,
        "new": new,
        "old": [name for name in dict.fromkeys([*reversed(new), *old]) if (folder / name).exists()],
        "keep_in": str((keep_in or draft / _DISCARDED).relative_to(folder)),
    }
    write_json(folder / _JOURNAL, moves)
    _follow_journal(folder)


def settle(folder: Path) -> None:
    """Call it before reading `folder`, where a replacement may be under way, or may have been killed."""
    if (folder / _JOURNAL).exists():
        with FileLock(folder / TRANSACTION_LOCK):
            _follow_journal(folder)


def _follow_journal(folder: Path) -> None:
    if not (folder / _JOURNAL).exists():
        return
    moves = read_json(folder / _JOURNAL)
    draft = folder / moves["draft"]
    for source, target, names in ((folder, folder / moves["keep_in"], moves["old"]), (draft, folder, moves["new"])):
        for name in names:
            if (source / name).exists() and not (target / name).exists():
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                (source / name).rename(target / name)
    (folder / _JOURNAL).unlink()
    shutil.rmtree(draft, ignore_errors=True)
