"""What a request may name: files in the studies, and uploads."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from lesionkit.errors import UserError
from lesionkit.imaging.loading import files_of


def plain(what: str, name: object) -> str:
    """`name`, if it can be one part of a path and no more."""
    if not isinstance(name, str) or not re.fullmatch(r"[^./\\\0][^/\\\0]*", name) or len(name.encode()) > 200:
        raise UserError(f"{what} cannot be {name!r}. It must be a short name with no slash, and no dot at its start.")
    return name


class Places:
    def __init__(self, studies: Path, uploads: Sequence[Path]) -> None:
        self.studies, self.uploads = _real(studies), [_real(folder) for folder in uploads]

    def allowed(self, named: object) -> Path:
        """The answer for a path elsewhere is the same whether or not it exists."""
        path = Path(str(named).replace("\0", "")).absolute()
        if any(folder in _real(path).parents for folder in self.uploads):
            for file in path.iterdir() if path.is_dir() else [path]:
                require_own_voxels(file)
            return path
        # A link in the studies is the user's own, so it may lead anywhere. A ".." after it is not.
        steps = [path] if ".." in path.parts else [path, *path.parents]
        if not any(_real(step).is_relative_to(self.studies) for step in steps):
            raise UserError(f"There is no image {named!r} in the studies. A request names only those, and its uploads.")
        return path


def require_own_voxels(upload: Path, beside: bool = True) -> None:
    """A header may say that its voxels are in another file. At most, that may be an upload `beside` it."""
    for file in files_of(upload) if upload.is_file() else ():
        if file != upload and not (beside and _real(file).parent == _real(upload).parent):
            raise UserError(
                "The upload's voxels are in another file. Send one NIfTI, MHA or NRRD file that holds them."
            )


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
