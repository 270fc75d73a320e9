"""Reading and writing NIfTI."""

import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.spatialimages import HeaderDataError

from lesionkit.errors import UserError
from lesionkit.files import replacing
from lesionkit.imaging.volume import Grid, Volume, require_readable_size

_MM_IN_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns.
_CHUNK_BYTES = 2**18  # Small enough to stay in the processor's cache.


def read_nifti(path: Path) -> Volume:
    try:
        with igzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            header = _header(path, stream.read(nib.Nifti2Header.sizeof_hdr))
            shape = header.get_data_shape()
            require_readable_size(path, shape)
            if header.get_data_dtype().kind not in "iuf":
                raise UserError(f"{path} holds colour or complex voxels, not a scan")
            stream.seek(max(header.get_data_offset(), header.single_vox_offset))
            data = _voxels(stream, header.get_data_dtype(), math.prod(shape)).reshape(shape, order="F")
            slope, intercept = header.get_slope_inter()
            affine, notes = _geometry(path, header)
    except (OSError, EOFError, ValueError, HeaderDataError, isal_zlib.error) as error:  # type: ignore[misc]
        raise UserError(f"{path} is truncated, damaged or not NIfTI ({error})") from None
    if slope is not None and (slope, intercept) != (1, 0):
        data = (data * np.float32(slope) + np.float32(intercept)).astype(np.float32, copy=False)
    return Volume(data, affine, str(path), notes)


def _header(path: Path, block: bytes) -> Any:
    for kind in (nib.Nifti1Header, nib.Nifti2Header):
        if kind.may_contain_header(block):
            return kind(block[: kind.sizeof_hdr])
    raise UserError(f"{path} is not a NIfTI file")


def _voxels(stream: Any, dtype: np.dtype, count: int) -> np.ndarray:
    data = np.empty(count, dtype)
    buffer = data.view(np.uint8).data
    for start in range(0, len(buffer), _CHUNK_BYTES):
        chunk = buffer[start : start + _CHUNK_BYTES]
        if stream.readinto(chunk) != len(chunk):
            raise EOFError("it ends before its last voxel")
    stream.read(1)  # Reaching the end makes gzip verify its checksum.
    return data.astype(dtype.newbyteorder("="), copy=False)


def _geometry(path: Path, header: Any) -> tuple[np.ndarray, tuple[str, ...]]:
    affine = header.get_best_affine()
    notes: tuple[str, ...] = ()
    if header["sform_code"] and header["qform_code"]:
        middle = (*header.get_data_shape(), 1, 1)[:3]
        apart = np.linalg.norm(Grid(affine, middle).center - Grid(header.get_qform(), middle).center)
        if apart > 1:
            notes = (f"the qform and sform of {path} are {apart:.0f} mm apart, and the sform was used",)
    elif not header["sform_code"] and not header["qform_code"]:
        notes = (f"{path} does not state its orientation, so LAS was assumed",)
    affine[:3] *= _MM_IN_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)
    return affine, notes


def write_nifti(path: Path, data: np.ndarray, affine: np.ndarray) -> None:
    """Write `data`, with any channels last, as .nii.gz."""
    image = nib.Nifti1Image(data, affine)
    image.set_qform(affine, code="aligned")
    image.header.set_xyzt_units("mm")
    with replacing(path, durable=False) as stream:
        stream.write(igzip.compress(image.to_bytes(), compresslevel=1, mtime=0))
