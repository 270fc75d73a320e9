"""Reading a case's files, in any supported format."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from lesionkit.errors import UserError
from lesionkit.imaging.formats import read_any, readable, with_channels
from lesionkit.imaging.itk_formats import IO_BY_SUFFIX
from lesionkit.imaging.nifti import pair_files
from lesionkit.imaging.outlines.reading import read_mask, with_marked_point
from lesionkit.imaging.points import given_point
from lesionkit.imaging.series_list import SERIES_SUFFIX, listed_files
from lesionkit.imaging.text_headers import data_files
from lesionkit.imaging.volume import Uids, Volume
from monai.data import MetaTensor
from monai.transforms import Transform

VOLUME_SUFFIXES = (".nii", ".nii.gz", ".hdr", ".hdr.gz", *IO_BY_SUFFIX)
"""How the name of a volume that is not DICOM ends. A header stands for its data file, so that each counts once."""


def files_of(path: Path) -> list[Path]:
    """All the files that reading this scan or mask depends on, whether or not it can be read."""
    try:
        if path.is_dir():
            return sorted(file for file in path.iterdir() if file.is_file())
        if path.suffix == SERIES_SUFFIX:
            return [path, *listed_files(path)]
        beside = data_files(path) if path.suffix.lower() in IO_BY_SUFFIX else pair_files(path).values()
        return list(dict.fromkeys([path, *beside]))
    except (OSError, ValueError):
        return [path]


def read_volume(source: str | Path, channels: int = 1) -> Volume:
    """Read NIfTI, Analyze, MHA, NRRD or DICOM. Several `channels` are the last axis."""
    path = Path(source)
    with readable(path):
        return with_channels(read_any(path), channels)


def read_sequences(path: Path, names: Sequence[str]) -> dict[str, Volume]:
    """From one file that has a channel for each."""
    try:
        stack = read_volume(path, channels=len(names))
    except UserError as error:
        raise UserError(f"{error}. {_order(names)}") from None
    channels = stack.data.reshape(*stack.data.shape[:3], len(names))
    return {
        name: replace(stack, data=channels[..., index], name=f"channel {index} of {path.name}")
        for index, name in enumerate(names)
    }


def in_order(files: Sequence[Any], names: Sequence[str]) -> dict[str, Any]:
    """From a file for each sequence."""
    if len(files) != len(names):
        raise UserError(f"{len(files)} file(s) were given. {_order(names)}")
    return dict(zip(names, files, strict=True))


def _order(names: Sequence[str]) -> str:
    return f"The sequences are {', '.join(names)}, in that order."


def as_tensor(volume: Volume) -> MetaTensor:
    """A channel-first view, as MONAI's transforms expect."""
    meta = {"filename_or_obj": volume.name, "notes": volume.notes, "oriented": volume.oriented, "uids": volume.uids}
    return MetaTensor(torch.from_numpy(volume.data)[None], affine=torch.from_numpy(volume.affine), meta=meta)


def as_volume(image: Any, key: str) -> Volume:
    """The reverse of `as_tensor`. It also takes the tensors that MONAI Deploy hands in."""
    if not isinstance(image, MetaTensor):
        raise UserError(f"{key} must be a path or a MetaTensor with its affine, not {type(image).__name__}")
    data = image.as_tensor().cpu().numpy()
    if data.ndim == 4 and len(data) == 1:
        data = data[0]
    if data.ndim != 3:
        raise UserError(f"{key} has the shape {data.shape}, but one 3D volume is needed")
    name, notes = str(image.meta.get("filename_or_obj", key)), tuple(image.meta.get("notes", ()))
    oriented, uids = image.meta.get("oriented", True), Uids(*image.meta.get("uids", ()))
    return Volume(data, image.affine.cpu().double().numpy(), name, notes, oriented, uids)


@contextmanager
def _column(key: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{key}: {error}") from None


class LoadImagesd(Transform):
    """Read the sequences named in `keys`, and `mask`, without converting their voxels.

    A file of segments or contours becomes the plain mask of those that are chosen, and one of markups `point_ras`.
    MONAI Label's forms are taken too: `image` as a 4D file or a list of files in the order of `keys`, and the mask
    as `label`. MONAI Deploy drops this transform by its name.
    """

    def __init__(self, keys: Sequence[str]) -> None:
        self.keys = tuple(keys)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        result = dict(data)
        if not any(key in result for key in self.keys):
            result.update(self._sequences_in(result.get("image")))
        if (
            result.get("mask") is None
            and isinstance(result.get("label"), str | Path)
            and Path(result["label"]).is_file()
        ):
            result["mask"] = result["label"]
        result = with_marked_point(result)
        for key in self.keys:
            if isinstance(result.get(key), str | Path):
                with _column(key):
                    result[key] = as_tensor(read_volume(result[key]))
        if isinstance(result.get("mask"), str | Path):
            scans = {key: as_volume(result[key], key) for key in self.keys if result.get(key) is not None}
            point = given_point(result)
            with _column("mask"):
                mask, labels = read_mask(result["mask"], scans, result.pop("mask_value", None), point)
            result |= {"mask": as_tensor(mask)} | ({} if labels is None else {"mask_value": labels})
        return {key: result[key] for key in self.keys if key in result} | result

    def _sequences_in(self, image: Any) -> dict[str, Any]:
        if isinstance(image, str | Path):
            return {key: as_tensor(channel) for key, channel in read_sequences(Path(image), self.keys).items()}
        if isinstance(image, list | tuple):
            return in_order(image, self.keys)
        return {}
