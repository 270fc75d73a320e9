"""Label's local datastore, in which a case may also be a folder of files named by sequence."""

from collections.abc import Collection, Sequence
from pathlib import Path
from threading import Lock
from typing import Any

from lesionkit.errors import UserError
from lesionkit.imaging.loading import VOLUME_SUFFIXES
from monailabel.config import settings
from monailabel.datastore.local import LocalDatastore

from tools.monai_label.file_names import candidates
from tools.monai_label.places import Places, plain, require_own_voxels
from tools.monai_label.written import WrittenFiles


class CaseDatastore(LocalDatastore):
    def __init__(self, studies: str, sequences: Collection[Sequence[str]], uploads: Sequence[Path]) -> None:
        """`sequences` has those of each bundle."""
        self.studies, self.sequences = Path(studies), sequences
        self.places, self._written = Places(self.studies, uploads), WrittenFiles(self.studies)
        self._refreshing = Lock()
        super().__init__(
            studies,
            extensions=[f"*{suffix}" for suffix in VOLUME_SUFFIXES],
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

    def add_image(self, image_id: str, image_filename: str, image_info: dict[str, Any]) -> str:
        path = self.studies / (plain("An image's id", image_id) + self._suffix_of(image_filename))
        earlier = self.image_path(image_id) if self.holds(image_id) else path
        self._written.require(path, earlier)
        super().add_image(image_id, image_filename, image_info)
        self._replaced(earlier, path)
        return image_id

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        self._require(image_id)
        path = self.studies / "labels" / plain("A tag", label_tag) / (image_id + self._suffix_of(label_filename))
        earlier = self._label_paths(image_id).get(label_tag, path)
        self._written.require(path, earlier)
        super().save_label(image_id, label_filename, label_tag, label_info)
        self._replaced(earlier, path)
        return image_id

    def remove_image(self, image_id: str) -> None:
        self._require(image_id)
        self._written.remove(self.image_path(image_id), *self._label_paths(image_id).values())
        self.refresh()

    def remove_label(self, label_id: str, label_tag: str) -> None:
        self._require(label_id)
        if path := self._label_paths(label_id).get(label_tag):
            self._written.remove(path)
            self.refresh()

    def image_path(self, image_id: str) -> Path:
        """In the studies. Label's own paths are those that links lead to."""
        return self.studies / (image_id + self._datastore.objects[image_id].image.ext)

    def _label_paths(self, image_id: str) -> dict[str, Path]:
        labels = self._datastore.objects[image_id].labels
        return {tag: self.studies / "labels" / tag / (image_id + label.ext) for tag, label in labels.items()}

    def _suffix_of(self, upload: str) -> str:
        if (suffix := self._to_id(Path(upload).name)[1]) not in VOLUME_SUFFIXES:
            raise UserError(f"A file to store must end in one of {', '.join(VOLUME_SUFFIXES)}.")
        require_own_voxels(Path(upload), beside=False)
        return suffix

    def _replaced(self, earlier: Path, path: Path) -> None:
        self._written.add(path)
        if earlier != path:
            self._written.remove(earlier)

    def _require(self, image_id: str) -> None:
        if not self.holds(image_id):
            raise UserError(f"There is no image {image_id!r} in the studies.")

    def get_image_uri(self, image_id: str) -> str:
        """A viewer takes one file. Of a folder it gets the FLAIR, or else the T2: what lesions are drawn on."""
        uri = super().get_image_uri(image_id)
        if not uri or not Path(uri).is_dir():
            return uri
        scans = self._scans_in(self.image_path(image_id))
        return str((scans.get("flair") or scans.get("t2") or min(scans.values(), default=[uri]))[0])

    def _scans_in(self, folder: Path) -> dict[str, list[Path]]:
        found = max((candidates(folder.iterdir(), names, folder.name) for names in self.sequences), key=len)
        return {name: paths for name, paths in found.items() if name != "mask"}

    def _list_files(self, path: str, patterns: Sequence[str]) -> dict[str, str]:
        found = super()._list_files(path, patterns)
        if Path(path) == self.studies:
            found |= {one.name: one.name for one in self.studies.iterdir() if one.is_dir() and self._scans_in(one)}
        return found

    def _to_id(self, file: str) -> tuple[str, str]:
        return (file, "") if (self.studies / file).is_dir() else super()._to_id(file)
