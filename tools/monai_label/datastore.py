"""Label's local datastore, in which a case may also be a folder of files named by sequence."""

from collections.abc import Collection, Sequence
from pathlib import Path
from threading import Lock
from typing import Any

from monailabel.config import settings
from monailabel.datastore.local import LocalDatastore

from lesionkit.errors import UserError
from tools.monai_label.file_names import SUFFIXES, named


class CaseDatastore(LocalDatastore):
    def __init__(self, studies: str, sequences: Collection[str]) -> None:
        self.studies, self.sequences = Path(studies), sequences
        self._refreshing = Lock()
        super().__init__(
            studies,
            extensions=[f"*{suffix}" for suffix in SUFFIXES],
            auto_reload=settings.MONAI_LABEL_DATASTORE_AUTO_RELOAD,
            read_only=settings.MONAI_LABEL_DATASTORE_READ_ONLY,
        )

    def refresh(self) -> None:
        with self._refreshing:  # Label's watcher calls this too, from its own thread.
            super().refresh()

    def holds(self, image_id: str) -> bool:
        """Label's watcher sees new files, but not new folders, so an unknown id makes us look again."""
        if image_id not in self.list_images() and (self.studies / image_id).parent == self.studies:
            self.refresh()
        return image_id in self.list_images()

    def update_image_info(self, image_id: str, info: dict[str, Any]) -> None:
        self._require(image_id)
        super().update_image_info(image_id, info)

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        self._require(image_id)
        return super().save_label(image_id, label_filename, label_tag, label_info)

    def _require(self, image_id: str) -> None:
        if not self.holds(image_id):
            raise UserError(f"There is no image {image_id!r} in the studies.")

    def get_image_uri(self, image_id: str) -> str:
        """A viewer takes one file. Of a folder it gets the FLAIR, or else the T2: what lesions are drawn on."""
        uri = super().get_image_uri(image_id)
        if not uri or not Path(uri).is_dir():
            return uri
        scans = self._scans_in(Path(uri))
        return str(scans.get("flair") or scans.get("t2") or min(scans.values(), default=uri))

    def _scans_in(self, folder: Path) -> dict[str, Path]:
        names = ((named(path, self.sequences), path) for path in folder.iterdir())
        return {name[0]: path for name, path in names if name and name[0] in self.sequences}

    def _list_files(self, path: str, patterns: Sequence[str]) -> dict[str, str]:
        found = super()._list_files(path, patterns)
        if Path(path) == self.studies:
            found |= {one.name: one.name for one in self.studies.iterdir() if one.is_dir() and self._scans_in(one)}
        return found

    def _to_id(self, file: str) -> tuple[str, str]:
        return (file, "") if (self.studies / file).is_dir() else super()._to_id(file)
