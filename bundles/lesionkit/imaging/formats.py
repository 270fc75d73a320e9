"""Choosing the reader for a file."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lesionkit.errors import UserError
from lesionkit.imaging.dicom import read_dicom_files
from lesionkit.imaging.itk_formats import IO_BY_SUFFIX, read_with_itk
from lesionkit.imaging.nifti import pair_files, read_nifti
from lesionkit.imaging.series_list import SERIES_SUFFIX, read_series_list
from lesionkit.imaging.text_headers import require_usable_header
from lesionkit.imaging.volume import Volume


@contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        if not path.exists():
            raise UserError(f"{path} does not exist")
        yield
    except MemoryError:
        raise UserError(f"{path} is too large for the memory that is free") from None
    except PermissionError:
        raise UserError(f"{path} cannot be read: permission denied") from None


def is_dicom_path(path: Path) -> bool:
    """DICOM files may have any name, so this is whatever is named as no other format."""
    if path.is_dir():
        return True
    pair = pair_files(path)
    if pair and "header" not in pair:
        from pydicom.misc import is_dicom

        if not is_dicom(path):
            raise UserError(f"{path} is only voxels, and the .hdr file that describes them is not beside it")
        return True
    return not (pair or path.suffix == SERIES_SUFFIX or path.name.lower().endswith((".nii", ".gz", *IO_BY_SUFFIX)))


def read_any(path: Path, layered: bool = False) -> Volume:
    """In the shape in which it is stored. MHA and NRRD may have a fourth axis only if `layered`."""
    if is_dicom_path(path):
        return read_dicom_files(sorted(path.iterdir()) if path.is_dir() else [path], str(path))
    if path.suffix == SERIES_SUFFIX:
        return read_series_list(path)
    if path.suffix.lower() in IO_BY_SUFFIX:
        require_usable_header(path)
        return read_with_itk(path, IO_BY_SUFFIX[path.suffix.lower()], layered)
    return read_nifti(path)


def read_channels(path: Path) -> Volume:
    """With as many channels as it has."""
    volume = read_any(path, layered=True)
    return with_channels(volume, max(volume.data.shape[3:], default=1))


def with_channels(volume: Volume, channels: int) -> Volume:
    shape = volume.data.shape
    if len(shape) < 3 or math.prod(shape[3:]) != channels:
        needed = "one 3D volume is" if channels == 1 else f"{channels} sequences are"
        raise UserError(f"{volume.name} has the shape {shape}, but {needed} needed")
    return replace(volume, data=volume.data.reshape(shape[:3] if channels == 1 else (*shape[:3], channels), order="A"))
