"""Telling from a file's name which sequence it holds."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from lesionkit.cohort.manifest import COLUMN_SPELLINGS, column_name
from lesionkit.errors import UserError
from lesionkit.imaging.itk_formats import IO_BY_SUFFIX

SUFFIXES = (".nii.gz", ".nii", *IO_BY_SUFFIX)
_KINDS = {*COLUMN_SPELLINGS, "adc"} - {"case_id", "patient_id", "grade_group", "gleason"}


def named(path: Path, sequences: Collection[str]) -> tuple[str, str] | None:
    """What the name ends in, and what comes before: `P1_T1ce.nii.gz` is ("t1c", "p1")."""
    name = path.name.lower()
    suffix = next((suffix for suffix in SUFFIXES if name.endswith(suffix)), "")
    if name.startswith(".") or not (suffix or path.is_dir()):
        return None
    words = re.split(r"[\W_]+", name.removesuffix(suffix))
    for start in range(len(words)):  # The longest ending first, as in t1_post.
        if (kind := column_name("_".join(words[start:]))) in _KINDS or kind in sequences:
            return kind, "_".join(words[:start])
    return None


def by_name(paths: Iterable[Path], sequences: Collection[str]) -> dict[str, Path]:
    """Those of `paths` that are one of `sequences`, or the lesion's `mask`."""
    names = {path: name for path in sorted(paths) if (name := named(path, sequences))}
    prefixes = {"", *(prefix for kind, prefix in names.values() if kind in sequences)}
    found: dict[str, Path] = {}
    for path, (kind, prefix) in names.items():
        # brain_mask.nii.gz, beside t2.nii.gz, outlines something else.
        wanted = kind in sequences or (kind == "mask" and prefix in prefixes)
        if wanted and found.setdefault(kind, path) != path:
            raise UserError(f"Both {found[kind].name} and {path.name} are named as {kind}. Keep one.")
    return found
