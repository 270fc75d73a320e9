"""The disk cache of crops. An entry is a line with a checksum, a line of JSON, and the voxels in half precision."""

import hashlib
import io
import json
import os
from collections.abc import Sequence
from functools import cache, partial, reduce
from pathlib import Path
from typing import Any

import torch
from isal import isal_zlib
from lesionkit.cohort.case import Case
from lesionkit.errors import UserError
from lesionkit.files import digest
from lesionkit.imaging.cache_folder import entry_path, mark_used, store
from lesionkit.imaging.facts import Facts
from lesionkit.imaging.loading import files_of
from lesionkit.imaging.transform_version import transforms_version
from monai.transforms import Transform


def default_cache_dir() -> str:
    return str(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lesionkit")


@cache
def code_version() -> str:
    """Any change to the imaging code makes new entries."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


def _file_version(value: str) -> list[Any]:
    """Size and times of each file that is read. The change time catches copies that keep the other."""
    try:
        files = files_of(Path(value))
        return [(file.name, (stat := file.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file in files]
    except (OSError, ValueError):
        return []  # Reading it will give the message.


def _content(case: Case) -> str:
    """The same for files that were moved, renamed or touched."""

    def checksum(file: Path) -> int:
        with file.open("rb") as stream:
            return reduce(lambda crc, chunk: isal_zlib.crc32(chunk, crc), iter(partial(stream.read, 2**18), b""), 0)

    paths = {name: Path(value) for name, value in case.inputs.items() if Path(value).is_absolute()}
    return digest(dict(case.inputs) | {name: sorted(map(checksum, files_of(path))) for name, path in paths.items()})


class CropCache:
    """The results of `transforms`, rebuilt when a file, a setting, their code or the entry itself has changed."""

    def __init__(self, transforms: Sequence[Transform], folder: str | Path) -> None:
        self.transforms = list(transforms)
        self.folder = Path(folder)
        self._version = [code_version(), transforms_version(transforms)]

    def entry(self, case: Case) -> Path:
        files = {key: _file_version(value) for key, value in case.inputs.items() if Path(value).is_absolute()}
        return entry_path(self.folder, digest([self._version, dict(case.inputs), files]), ".crop")

    def facts(self, entry: Path) -> Facts | None:
        """The description in an entry, if there is a sound one. Its voxels are checked when they are read."""
        try:
            with entry.open("rb") as stream:
                facts = _read_facts(stream)
        except (FileNotFoundError, ValueError):
            return None
        mark_used(entry)
        return facts

    def image(self, case: Case, entry: Path, pinned: bool = False) -> torch.Tensor:
        try:
            with entry.open("rb") as stream:
                facts = _read_facts(stream)
                image = torch.empty(facts["stored_shape"], dtype=torch.float16, pin_memory=pinned)
                buffer = image.view(-1).view(torch.uint8).numpy().data
                if stream.readinto(buffer) == len(buffer) and isal_zlib.crc32(buffer) == facts["checksum"]:
                    return image
        except (FileNotFoundError, ValueError):
            pass
        if self.entry(case) != entry:
            raise UserError(f"The files of case {case.case_id} changed while this run was using them.")
        return self.build(case, entry)[1]

    def build(self, case: Case, entry: Path) -> tuple[Facts, torch.Tensor]:
        data: Any = dict(case.inputs)
        for transform in self.transforms:
            data = transform(data)
        image = data["image"].as_tensor().half().contiguous()
        voxels = image.view(-1).view(torch.uint8).numpy().data
        facts: Facts = data["lesion"]
        facts |= {"stored_shape": list(image.shape), "checksum": isal_zlib.crc32(voxels), "files": _content(case)}
        header = json.dumps(facts).encode() + b"\n"
        store(entry, b"%d\n" % isal_zlib.crc32(header), header, voxels)
        return facts, image


def _read_facts(stream: io.BufferedReader) -> Facts:
    checksum, header = int(stream.readline(16)), stream.readline(2**20)
    if isal_zlib.crc32(header) != checksum:
        raise ValueError("damaged entry")
    return json.loads(header)
