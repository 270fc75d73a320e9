"""A small file that stands for one DICOM series, by naming its files. It lets a manifest point into a mixed folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from lesionkit.errors import Damaged, UserError
from lesionkit.files import json_text, read_stored, relative_path
from lesionkit.imaging.dicom import read_dicom_files, reading
from lesionkit.imaging.volume import Volume

SERIES_SUFFIX = ".series"
_IMPORT_AGAIN = "Run lesionkit manifest dicom again"


class Member(NamedTuple):
    file: Path
    instance: str = ""
    """Its SOPInstanceUID, where that is known."""
    frames: Sequence[int] = ()
    """From 0, where a multi-frame file holds other volumes too."""


def series_list_text(folder: Path, title: str, members: Iterable[Member]) -> str:
    """The content of a list that will lie in `folder`."""
    files = [one._asdict() | {"file": relative_path(one.file, folder)} for one in members]
    return json_text({"format_version": 1, "series": title, "files": files})


def _read_list(path: Path) -> tuple[str, list[Member]]:
    content = read_stored(path, 1, ("series", "files"), _IMPORT_AGAIN)
    try:
        return content["series"], [
            Member(path.parent / one["file"], one["instance"], [int(index) for index in one["frames"]])
            for one in content["files"]
        ]
    except (KeyError, TypeError, ValueError):
        raise Damaged(f"{path} is damaged. {_IMPORT_AGAIN}") from None


def listed_files(path: Path) -> list[Path]:
    try:
        return [member.file for member in _read_list(path)[1]]
    except UserError:
        return []  # Reading it will give the message.


def read_members(members: Sequence[Member], name: str) -> Volume:
    frames = {member.file: member.frames for member in members if member.frames}
    return read_dicom_files([member.file for member in members], name, frames)


def read_series_list(path: Path) -> Volume:
    """A second export often uses the same names, such as IM0001, for other patients' slices."""
    from pydicom import dcmread

    title, members = _read_list(path)
    for file, instance, _ in members:
        if not file.is_file():
            raise UserError(
                f"{file} does not exist, but {path.name} lists it. If the scans were moved: {_IMPORT_AGAIN}"
            )
        with reading(file):
            header = dcmread(file, stop_before_pixels=True, force=True, specific_tags=["SOPInstanceUID"])
            if instance and header.get("SOPInstanceUID") != instance:
                raise UserError(f"{file} is no longer the image that {path.name} lists. {_IMPORT_AGAIN}")
    return read_members(members, f"{title} in {path}")
