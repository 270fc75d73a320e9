"""A run's files in `output_dir`: they arrive together, and never cost the user an input or an earlier result."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

from lesionkit.errors import UserError
from lesionkit.files import read_json, write_json
from lesionkit.transaction import commit, drafting

logger = logging.getLogger(__name__)

EARLIER = "earlier"


def holding(targets: Iterable[Path], inputs: Iterable[Path]) -> dict[Path, Path]:
    """Those of `targets` that are one of `inputs` or hold one, under any name or link, each with that input."""
    existing = {_identity(target): target for target in targets if target.exists()}
    in_folders = any(target.is_dir() for target in existing.values())

    @cache  # Thousands of inputs share their folders.
    def around(folder: Path) -> set[tuple[int, int] | None]:
        return {_identity(folder)} | (around(folder.parent) if folder.parent != folder else set())

    real = cache(Path.resolve)
    found: dict[Path, Path] = {}
    for path in inputs if existing else ():
        places = {_identity(path)}
        if in_folders:
            behind_links = path.resolve().parent if path.is_symlink() else real(path.parent)
            places |= around(path.parent) | around(behind_links)
        found |= {existing[place]: path for place in places & existing.keys()}
    return found


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        return (status := path.stat()).st_dev, status.st_ino
    except (OSError, ValueError):
        return None


def require_apart(targets: Iterable[Path], inputs: Iterable[Path], setting: str) -> None:
    for target, path in holding(targets, inputs).items():
        which = "it" if _identity(target) == _identity(path) else str(path)
        raise UserError(f"This run would replace {target}, but reads {which}. Choose another --{setting}.")


@dataclass(frozen=True)
class ResultSet:
    """The files of one kind of run. A new set takes the place of the last, which moves whole to `earlier/`."""

    folder: Path
    kind: str
    names: Sequence[str]
    """What this run may write. The last to arrive comes last."""
    inputs: Sequence[Path] = ()
    companions: Sequence[str] = ()
    """What other runs of this kind write beside `names`."""

    def require_writable(self) -> None:
        """Find out now, and not after a night of training."""
        require_apart((self.folder / name for name in self.names), self.inputs, "output_dir")
        self.folder.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=self.folder):
            pass

    @contextmanager
    def writing(self, run: str) -> Iterator[Path]:
        with drafting(self.folder) as draft:
            yield draft
            written = {path.name for path in draft.iterdir()}
            new = [*sorted(written - set(self.names)), *(name for name in self.names if name in written)]
            require_apart((self.folder / name for name in new), self.inputs, "output_dir")
            earlier_run, old = self._earlier(new)
            keep_in = self._shelf(earlier_run, old) if old else None
            write_json(draft / self._list, {"run": run, "files": new})
            commit(draft, [self._list, *new], old, keep_in)
        if keep_in:
            logger.info("The earlier results are kept in %s.", keep_in)

    @property
    def _list(self) -> str:
        return f".{self.kind}.json"

    def _earlier(self, new: Sequence[str]) -> tuple[str, list[str]]:
        try:
            listed = read_json(self.folder / self._list)
        except (FileNotFoundError, UserError):
            collides = any((self.folder / name).exists() for name in new)
            listed = {"run": self.kind, "files": self.companions if collides else ()}
        paths = [path for name in dict.fromkeys([*new, *listed["files"]]) if (path := self.folder / name).exists()]
        in_use = holding(paths, self.inputs)
        return listed["run"], [path.name for path in paths if path not in in_use]

    def _shelf(self, run: str, old: Sequence[str]) -> Path:
        written = datetime.fromtimestamp(max((self.folder / name).stat().st_mtime for name in old))
        names = (f"{written:%Y%m%d-%H%M%S}-{run}" + (f"-{number}" if number > 1 else "") for number in count(1))
        return next(path for name in names if not (path := self.folder / EARLIER / name).exists())
