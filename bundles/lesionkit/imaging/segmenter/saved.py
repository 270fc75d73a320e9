"""The masks that a segmenter drew, on disk. A hidden receipt beside each tells it from a user's file."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

from lesionkit.errors import UserError
from lesionkit.files import digest, read_json, replacing, sha256, write_json
from lesionkit.imaging.cache_folder import mark_used, store
from lesionkit.imaging.loading import files_of, read_volume
from lesionkit.imaging.nifti import nifti_bytes
from lesionkit.imaging.segmenter.drawing import NOTHING_FOUND, Segmenter

MODEL_MADE, CORRECTED = "model", "model, corrected"


@dataclass(frozen=True)
class Receipt:
    scans: dict[str, str]
    """A hash of each sequence that the mask was drawn from."""
    segmenter: str
    sha256: str
    empty: bool


def origin(mask: Path) -> str | None:
    """Whether a segmenter drew this file, and whether it has been changed since."""
    if not (receipt := _receipt(mask)) or not mask.is_file():
        return None
    return MODEL_MADE if _checksum(mask) == receipt.sha256 else CORRECTED


def set_origin(mask: Path, made: str | None) -> None:
    """For a mask that a viewer was given and sent back. Nothing is known of the scans that it was drawn from."""
    if made is None:
        _receipt_path(mask).unlink(missing_ok=True)
    else:
        write_json(_receipt_path(mask), asdict(Receipt({}, "", sha256(mask) if made == MODEL_MADE else "", False)))


def require_drawn(mask: Path, inputs: Mapping[str, str], segmenter: Segmenter, cache_dir: Path, kept: bool) -> None:
    """Leave the mask of these scans at `mask`. A file that is there and `kept`, or corrected, is never replaced."""
    scans = {name: _content(Path(inputs[name])) for name in segmenter.needed(inputs)}
    receipt, made = _receipt(mask), origin(mask)
    if (mask.exists() and not made) or mask.is_symlink():
        raise UserError(f"{mask} is not the segmenter's, and is in its way. Name it as the mask, or move it")
    replaceable = not made or (made == MODEL_MADE and not kept)
    if not (made and receipt) or (replaceable and (receipt.scans, receipt.segmenter) != (scans, segmenter.version)):
        content, empty = _drawn(scans, inputs, segmenter, cache_dir)
        receipt = Receipt(scans, segmenter.version, hashlib.sha256(content).hexdigest(), empty)
        _save(mask, content, receipt)
    elif any(scans.get(name, before) != before for name, before in receipt.scans.items()):
        raise UserError(f"the scans have changed since {mask} was drawn. Name it as the mask, or move it")
    if receipt.empty and origin(mask) == MODEL_MADE:
        raise UserError(f"{NOTHING_FOUND}. Draw it in {mask}, or give a mask")


def _drawn(scans: dict[str, str], inputs: Mapping[str, str], segmenter: Segmenter, cache: Path) -> tuple[bytes, bool]:
    """The file's content, and whether it is empty. It is cached, as a GPU would not draw the very same mask twice."""
    entry = cache / "masks" / f"{digest([list(scans.items()), segmenter.version])}.nii.gz"
    with suppress(UserError, FileNotFoundError):  # It is not there, or is damaged.
        mark_used(entry)
        return entry.read_bytes(), not read_volume(entry).data.any()
    drawn = segmenter.draw(inputs)
    store(entry, content := nifti_bytes(drawn.data, drawn.affine))
    return content, not drawn.data.any()


def _save(mask: Path, content: bytes, receipt: Receipt) -> None:
    """In this order, a run that is killed leaves no mask that seems to be a user's."""
    mask.unlink(missing_ok=True)
    write_json(_receipt_path(mask), asdict(receipt))
    with replacing(mask) as stream:
        stream.write(content)


def _receipt_path(mask: Path) -> Path:
    return mask.parent / f".{mask.name}.drawn.json"


def _receipt(mask: Path) -> Receipt | None:
    try:
        return Receipt(**read_json(_receipt_path(mask)))
    except (OSError, ValueError, TypeError, UserError):
        return None


def _content(scan: Path) -> str:
    try:
        return digest(sorted(map(_checksum, files_of(scan))))
    except OSError as error:
        raise UserError(f"{scan} cannot be read: {error.strerror}") from None


def _checksum(file: Path) -> str:
    status = file.stat()
    return _remembered(file, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=2**18)
def _remembered(file: Path, version: tuple[int, ...]) -> str:
    """A run reads its manifest more than once."""
    return sha256(file)
