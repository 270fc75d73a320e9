"""Finding outlines and markups among a case's files, whatever they are called."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lesionkit.errors import UserError
from lesionkit.imaging.dicom import outlines_among, reading
from lesionkit.imaging.outlines.nesting import names_no_lesion


def lesion_outlines(files: Iterable[Path], with_organs: bool = False) -> dict[Path, str]:
    """Each SEG and RTSTRUCT with its segments' names, but not a second copy, nor one that has only organs."""
    found: dict[str, tuple[Path, str]] = {}
    for file in files:
        with suppress(UserError):  # A damaged slice is refused if its series is read.
            for _, kind, header in outlines_among([file]):
                names = _segment_names(file, header)
                if with_organs or not all(map(names_no_lesion, names)):
                    found.setdefault(str(header.get("SOPInstanceUID") or file), (file, f"{kind} of {', '.join(names)}"))
    return dict(found.values())


def lesion_files(paths: Sequence[Path]) -> list[Path]:
    """For a case's folder in which no volume is named as the mask. An outline says more than a point."""
    points = [path for path in paths if path.name.lower().endswith((".mrk.json", ".fcsv"))]
    return list(lesion_outlines(paths)) or [path for path in points if not path.name.startswith(".")]


def _segment_names(file: Path, header: Any) -> list[str]:
    """A damaged outline gets a blank one, so that it is found, and refused when it is read."""
    with suppress(UserError), reading(file):
        items = header.get("SegmentSequence") or header.StructureSetROISequence
        return [str(item.get("SegmentLabel") or item.get("ROIName") or "") for item in items]
    return [""]
