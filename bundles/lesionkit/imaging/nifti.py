"""Reading and writing NIfTI, and reading Analyze, its forerunner."""

import math
import re
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from lesionkit.errors import UserError
from lesionkit.files import replacing
from lesionkit.imaging.volume import Grid, Volume, require_readable_size
from nibabel.spatialimages import HeaderDataError
from scipy.io.matlab import MatReadError

_MM_IN_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns.
_CHUNK_BYTES = 2**18  # Small enough to stay in the processor's cache.


def pair_files(path: Path) -> dict[str, Path]:
    """If `path` is half of an .hdr/.img pair, those that exist of its `header`, its `image` and SPM's `mat`."""
    if not (half := re.fullmatch(r"(.*)\.(?:hdr|img)(\.gz)?", path.name, re.I)):
        return {}
    found = {}
    for role, suffix in (("header", ".hdr"), ("image", ".img"), ("mat", ".mat")):
        endings = [form + packed for packed in (half[2] or "", "", ".gz", ".GZ") for form in (suffix, suffix.upper())]
        files = [path.with_name(half[1] + ending) for ending in endings]
        if file := path if path in files else next(filter(Path.is_file, files), None):
            found[role] = file
    return found


def read_nifti(path: Path) -> Volume:
    """Read a NIfTI file, or either half of a NIfTI or Analyze pair."""
    pair = pair_files(path)
    if pair and "image" not in pair:
        raise UserError(f"{path} is only a header, and the .img file with its voxels is not beside it")
    try:
        with _opened(pair.get("header", path)) as stream:
            header = _header(path, stream.read(nib.Nifti2Header.sizeof_hdr), bool(pair))
        shape = header.get_data_shape()
        require_readable_size(path, shape)
        if header.get_data_dtype().kind not in "iuf":
            raise UserError(f"{path} holds colour or complex voxels, not a scan")
        with _opened(pair.get("image", path)) as stream:
            stream.seek(max(header.get_data_offset(), 0 if pair else header.single_vox_offset))
            data = _voxels(stream, header.get_data_dtype(), math.prod(shape)).reshape(shape, order="F")
        slope, intercept = header.get_slope_inter()
        if slope is not None and (slope, intercept or 0) != (1, 0):
            data = (data * np.float32(slope) + np.float32(intercept or 0)).astype(np.float32, copy=False)
        return _placed(data, path, header, pair)
    except PermissionError:
        raise
    except (OSError, EOFError, ValueError, HeaderDataError, MatReadError, isal_zlib.error) as error:  # type: ignore[misc]
        raise UserError(f"{path} is truncated, damaged or not NIfTI ({error})") from None


def _opened(path: Path) -> Any:
    """By its content, because browsers and archives pack and unpack files without renaming them."""
    with path.open("rb") as stream:
        packed = stream.read(3) == b"\x1f\x8b\x08"
    return igzip.open(path) if packed else path.open("rb")


def _header(path: Path, block: bytes, paired: bool) -> Any:
    kinds: list[Any] = [nib.Nifti1Header, nib.Nifti2Header, *([nib.Spm2AnalyzeHeader] if paired else [])]
    for kind in kinds:
        if kind.may_contain_header(block):
            raw = kind(block[: kind.sizeof_hdr], check=False)  # The check makes a spacing of 0 into 1.
            if not raw.get("sform_code") and raw["dim"][0] >= 3 and not raw["pixdim"][1:4].all():
                raise UserError(f"{path} does not state its voxel spacing (pixdim)")
            return kind(block[: kind.sizeof_hdr])
    raise UserError(f"{path} is not a NIfTI {'or Analyze ' if paired else ''}file")


def _voxels(stream: Any, dtype: np.dtype, count: int) -> np.ndarray:
    data = np.empty(count, dtype)
    buffer = data.view(np.uint8).data
    for start in range(0, len(buffer), _CHUNK_BYTES):
        chunk = buffer[start : start + _CHUNK_BYTES]
        if stream.readinto(chunk) != len(chunk):
            raise EOFError("it ends before its last voxel")
    stream.read(1)  # Reaching the end makes gzip verify its checksum.
    return data.astype(dtype.newbyteorder("="), copy=False)


def _placed(data: np.ndarray, path: Path, header: Any, pair: dict[str, Path]) -> Volume:
    affine, notes = header.get_best_affine(), []
    if isinstance(header, nib.Nifti1Header):
        oriented, mm = (
            bool(header["sform_code"] or header["qform_code"]),
            _MM_IN_UNIT.get(int(header["xyzt_units"]) % 8, 1),
        )
        if header["sform_code"] and header["qform_code"]:
            shape = (*data.shape, 1, 1)[:3]
            apart = np.linalg.norm(Grid(affine, shape).corners - Grid(header.get_qform(), shape).corners, axis=1) * mm
            if apart.max() > 1:
                notes.append(f"the qform and sform of {path} are {apart.max():.0f} mm apart, and the sform was used")
        affine[:3] *= mm
    elif oriented := "mat" in pair:
        holders = {role: nib.FileHolder(str(file)) for role, file in pair.items()}
        affine = nib.Spm2AnalyzeImage.from_file_map(holders).affine
    elif header["orient"].item() not in (b"", b"0"):
        raise UserError(f"{path} is Analyze with an `orient` code, which programs read differently. Save it as NIfTI")
    if not oriented:
        notes.append(f"{path} does not state its orientation, so LAS was assumed")
    return Volume(data, affine, str(path), tuple(notes), oriented)


def nifti_bytes(data: np.ndarray, affine: np.ndarray) -> bytes:
    """`data`, with any channels last, as .nii.gz."""
    image = nib.Nifti1Image(data, affine)
    image.set_qform(affine, code="aligned")
    image.header.set_xyzt_units("mm")
    return igzip.compress(image.to_bytes(), compresslevel=1, mtime=0)


def write_nifti(path: Path, data: np.ndarray, affine: np.ndarray) -> None:
    with replacing(path, durable=False) as stream:
        stream.write(nifti_bytes(data, affine))
