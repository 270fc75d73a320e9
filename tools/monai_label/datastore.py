"""Label's local datastore, in which a case may also be a folder of files named by sequence."""

from collections.abc import Sequence
from pathlib import Path
from threading import Lock
from typing import Any

from lesionkit.errors import UserError
from lesionkit.files import digest
from lesionkit.imaging.loading import VOLUME_SUFFIXES, files_of, read_volume
from lesionkit.imaging.nifti import write_nifti
from lesionkit.imaging.segmenter.saved import set_origin
from lesionkit.imaging.volume import Volume
from monailabel.config import settings
from monailabel.datastore.local import LocalDatastore
from monailabel.interfaces.datastore import DefaultLabelTag

from tools.monai_label.drawn import origin_of_submitted
from tools.monai_label.file_names import candidates
from tools.monai_label.places import Places, plain, require_own_voxels
from tools.monai_label.segments import SUBMITTED_SEGMENTS, lesion_segments, require_lesion_alone, submitted_value
from tools.monai_label.served_bundle import ServedBundle
from tools.monai_label.view import viewed_among
from tools.monai_label.written import WrittenFiles


class CaseDatastore(LocalDatastore):
    def __init__(self, studies: str, served: Sequence[ServedBundle], uploads: Sequence[Path]) -> None:
        self.studies, self.served = Path(studies), served
        self.sequences = {bundle.sequences(run) for bundle in served for run in bundle.runs() or [None]}
        self.drawn: dict[str, Volume] = {}
        """By image, the mask that the segmenter last showed."""
        self.places, self._written = Places(self.studies, uploads), WrittenFiles(self.studies)
        self._refreshing = Lock()
        self._copies: dict[Path, Path] = {}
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
        made = None
        if label_tag == DefaultLabelTag.FINAL:
            label, segments = Path(label_filename), label_info.get(SUBMITTED_SEGMENTS)
            require_lesion_alone(label, segments, lesion_segments(self.served))
            made = origin_of_submitted(label, submitted_value(label, segments), self.drawn.get(image_id), earlier)
        super().save_label(image_id, label_filename, label_tag, label_info)
        self._replaced(earlier, path)
        set_origin(path, made)
        return image_id

    def remove_image(self, image_id: str) -> None:
        self._require(image_id)
        self._remove(self.image_path(image_id), *self._label_paths(image_id).values())
        self.drawn.pop(image_id, None)
        self.refresh()

    def remove_label(self, label_id: str, label_tag: str) -> None:
        self._require(label_id)
        if path := self._label_paths(label_id).get(label_tag):
            self._remove(path)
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
            self._remove(earlier)

    def _remove(self, *paths: Path) -> None:
        self._written.remove(*paths)
        for path in paths:
            set_origin(path, None)

    def _require(self, image_id: str) -> None:
        if not self.holds(image_id):
            raise UserError(f"There is no image {image_id!r} in the studies.")

    def get_image_uri(self, image_id: str) -> str:
        if image_id not in self._datastore.objects:
            return ""
        scan = self._viewed(image_id)
        return str(self._copies.get(scan, scan))

    def get_image_info(self, image_id: str) -> dict[str, Any]:
        """Slicer opens `path`, or else downloads to `name`, which must tell both the case and the format."""
        if not (info := super().get_image_info(image_id)):
            return info
        uri = self.get_image_uri(image_id)
        suffix = next((suffix for suffix in VOLUME_SUFFIXES if uri.lower().endswith(suffix)), "")
        return info | {"path": uri, "name": image_id + suffix}

    def open_in_viewer(self, image_id: str) -> Path:
        """One file. A scan that is several, as DICOM is, gets a NIfTI copy for as long as the server runs."""
        scan = self._viewed(image_id)
        if files_of(scan) == [scan]:
            return scan
        copy, volume = self.places.uploads[0] / f"{digest(scan)}.nii.gz", read_volume(scan)
        write_nifti(copy, volume.data, volume.affine)
        self._copies[scan] = copy
        return copy

    def _viewed(self, image_id: str) -> Path:
        if not (path := Path(super().get_image_uri(image_id))).is_dir():
            return path
        scans = self._scans_in(self.image_path(image_id))
        return scans[viewed_among(scans)][0] if scans else path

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
