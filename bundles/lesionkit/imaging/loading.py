"""Reading a case's files, in any supported format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lesionkit.errors import UserError
from lesionkit.imaging.dicom import read_dicom_files
from lesionkit.imaging.itk_formats import IO_BY_SUFFIX, new_io, read_with_itk
from lesionkit.imaging.nifti import pair_files, read_nifti
from lesionkit.imaging.series_list import SERIES_SUFFIX, listed_files, read_series_list
from lesionkit.imaging.text_headers import data_files, require_usable_header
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


def _read(path: Path) -> Volume:
    if path.is_dir():
        return read_dicom_files(sorted(path.iterdir()), str(path))
    if path.suffix == SERIES_SUFFIX:
        return read_series_list(path)
    if path.suffix.lower() in IO_BY_SUFFIX:
        require_usable_header(path)
        return read_with_itk(path, new_io(IO_BY_SUFFIX[path.suffix.lower()]))
    pair = pair_files(path)
    if pair and "header" not in pair:
        from pydicom.misc import is_dicom

        if not is_dicom(path):
            raise UserError(f"{path} is only voxels, and the .hdr file that describes them is not beside it")
    elif pair or path.name.lower().endswith((".nii", ".gz")):
        return read_nifti(path)
    return read_dicom_files([path], str(path))


def read_volume(source: str | Path, channels: int = 1) -> Volume:
    """Read NIfTI, Analyze, MHA, NRRD or DICOM. Several `channels` are the last axis."""
    path = Path(source)
    try:
        if not path.exists():
            raise UserError(f"{path} does not exist")
        volume = _read(path)
    except MemoryError:
        raise UserError(f"{path} is too large for the memory that is free") from None
    except PermissionError:
        raise UserError(f"{path} cannot be read: permission denied") from None
    shape = volume.data.shape
    if len(shape) < 3 or np.prod(shape[3:]) != channels:
        needed = "one 3D volume is" if channels == 1 else f"{channels} sequences are"
        raise UserError(f"{path} has the shape {shape}, but {needed} needed")
    return replace(volume, data=volume.data.reshape(shape[:3] if channels == 1 else (*shape[:3], channels), order="A"))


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


class LoadImagesd(Transform):
    """Read the sequences named in `keys`, and `mask`, without converting their voxels.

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
        for key in (*self.keys, "mask"):
            if isinstance(result.get(key), str | Path):
                try:
                    result[key] = as_tensor(read_volume(result[key]))
                except UserError as error:
                    raise UserError(f"{key}: {error}") from None
        return {key: result[key] for key in self.keys if key in result} | result

    def _sequences_in(self, image: Any) -> dict[str, Any]:
        needed = f"The sequences are {', '.join(self.keys)}, in that order"
        if isinstance(image, str | Path):
            try:
                stack = read_volume(image, channels=len(self.keys))
            except UserError as error:
                raise UserError(f"{error}. {needed}") from None
            return {key: as_tensor(replace(stack, data=stack.data[..., index])) for index, key in enumerate(self.keys)}
        if isinstance(image, list | tuple):
            if len(image) != len(self.keys):
                raise UserError(f"{len(image)} file(s) were given. {needed}")
            return dict(zip(self.keys, image, strict=True))
        return {}
