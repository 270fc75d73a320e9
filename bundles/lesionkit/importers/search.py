"""Finding a cohort's files, however deep its archive put them."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from lesionkit.imaging.loading import VOLUME_SUFFIXES
from lesionkit.importers.survey import LeftOut

VOLUME_SUFFIX = "(?:" + "|".join(map(re.escape, VOLUME_SUFFIXES)) + ")"


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found")


def is_volume(name: str) -> bool:
    return name.lower().endswith(VOLUME_SUFFIXES)


def walk(folder: Path, on_error: Callable[[OSError], None] | None = None) -> Iterator[tuple[Path, list[str]]]:
    """Each folder in and under `folder`, with the names of its files, in order. Links are followed once."""
    visited = set()
    for parent, folders, files in os.walk(folder, onerror=on_error, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        yield Path(parent), sorted(name for name in files if not is_hidden(name))


def volumes_by_case(folder: Path, case: str) -> dict[str, list[Path]]:
    """The volumes under `folder`, by the last part of their path that matches `case`."""
    last_case = re.compile(rf"(?:.*/)?({case})(?![^\W_])", re.IGNORECASE)
    found = defaultdict(list)
    for parent, files in walk(folder):
        inside = parent.relative_to(folder.parent).as_posix()
        for name in files:
            if is_volume(name) and (match := last_case.match(f"{inside}/{name}")):
                found[match[1]].append(parent / name)
    return dict(sorted(found.items()))


def matching(volumes: Sequence[Path], case: str, templates: Sequence[str]) -> list[Path]:
    """The volumes that match the first of `templates` to match any.

    A template is the end of a path with no suffix, in which {case} is the case's name and * any part of a name.
    """
    for template in templates:
        ending = re.escape(template.format(case=case)).replace(r"\*", "[^/]*")
        pattern = re.compile(f"/{ending}{VOLUME_SUFFIX}$", re.IGNORECASE)
        if found := [path for path in volumes if pattern.search(path.as_posix())]:
            return found
    return []


def one_each(candidates: Mapping[str, Sequence[Path]], optional: Collection[str] = ()) -> dict[str, Path]:
    """The one file of each column. A case with a choice is left out, as is one with none, unless that is `optional`."""
    for column, paths in candidates.items():
        if len(paths) > 1:
            common = os.path.commonpath(paths)
            raise LeftOut(f"several files could be {column}", " or ".join(str(p.relative_to(common)) for p in paths))
    if missing := [column for column, paths in candidates.items() if not paths and column not in optional]:
        raise LeftOut(f"no {', '.join(missing)}")
    return {column: paths[0] for column, paths in candidates.items() if paths}
