"""The files that Label wrote into the studies. No other is ever deleted or written over."""

import os
from pathlib import Path

from lesionkit.errors import UserError
from lesionkit.files import read_json, sha256, write_json

_LEDGER = ".written_by_label.json"


class WrittenFiles:
    """Kept apart from the images' info, which any request can change. A file that was changed since is the user's."""

    def __init__(self, studies: Path) -> None:
        self.studies = studies

    def add(self, path: Path) -> None:
        write_json(self.studies / _LEDGER, self._checksums() | {self._key(path): sha256(path)})

    def holds(self, path: Path) -> bool:
        checksum = self._checksums().get(self._key(path))
        return checksum is not None and path.is_file() and not path.is_symlink() and sha256(path) == checksum

    def require(self, *paths: Path) -> None:
        """Refuse unless each is Label's own, or is not there."""
        for path in paths:
            if os.path.lexists(path) and not self.holds(path):
                raise UserError(
                    f"Label did not write {self._key(path)}, so it neither deletes nor replaces it. "
                    "Move it out of the studies yourself, or use another id or tag."
                )

    def remove(self, *paths: Path) -> None:
        """All of them, or none."""
        self.require(*paths)
        for path in paths:
            path.unlink(missing_ok=True)
        gone = set(map(self._key, paths))
        write_json(self.studies / _LEDGER, {key: value for key, value in self._checksums().items() if key not in gone})

    def _checksums(self) -> dict[str, str]:
        return read_json(self.studies / _LEDGER) if (self.studies / _LEDGER).is_file() else {}

    def _key(self, path: Path) -> str:
        return path.relative_to(self.studies).as_posix()
