"""The cache of movements and brain masks, which outlives a change of the crop's settings."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from lesionkit.files import digest
from lesionkit.imaging.cache import code_version
from lesionkit.imaging.cache_folder import entry_path, mark_used, store
from lesionkit.imaging.volume import Volume


def _content(scan: Volume) -> list[Any]:
    return [hashlib.sha256(np.ascontiguousarray(scan.data.T).data).hexdigest(), scan.data.shape, scan.affine.tolist()]


def remembered(
    folder: Path | None, scans: Iterable[Volume], settings: Any, work: Callable[[], Sequence[Any]]
) -> Sequence[Any]:
    """The arrays that `work` makes of `scans`. A damaged entry is made again."""
    if folder is None:
        return work()
    entry = entry_path(folder, digest([code_version(), settings, *map(_content, scans)]), ".npz")
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error), np.load(entry) as stored:
        mark_used(entry)
        return list(stored.values())
    arrays, packed = work(), io.BytesIO()
    np.savez_compressed(packed, *arrays)
    with suppress(OSError):  # A server may have no folder to write to.
        store(entry, packed.getvalue())
    return arrays
