"""Where the lesion is: as the options say, or else as the study's own SEG or RTSTRUCT says."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lesionkit.errors import UserError, listing
from lesionkit.imaging.dicom import outlines_among
from lesionkit.importers.search import walk
from lesionkit.spec.declaration import LESION_PLACES

from tools.monai_deploy.request import Request


def with_outline(request: Request) -> Request:
    """A point alone stays alone, as in a manifest. With `mask_value` it needs a mask, which is then looked for."""
    given = request.lesion.keys()
    if "mask" in given or not request.study or not (LESION_PLACES.isdisjoint(given) or "mask_value" in given):
        return request
    found = _outlines(request.study)
    if len(found) > 1:
        listed = listing(f"{file}: {what}" for file, what in found)
        raise UserError(f"{request.study} holds {len(found)} outlines:{listed}\nChoose one with --mask FILE.")
    return replace(request, lesion={"mask": str(found[0][0]), **request.lesion}) if found else request


def _outlines(study: Path) -> list[tuple[Path, str]]:
    """A second copy of one does not count."""
    found: dict[str, tuple[Path, str]] = {}
    for file in (folder / name for folder, names in walk(study) for name in names):
        with suppress(UserError):  # A damaged slice is refused if its series is read.
            for _, kind, header in outlines_among([file]):
                what = f'{kind} "{header.get("SeriesDescription") or ""}"'
                found.setdefault(str(header.get("SOPInstanceUID") or file), (file, what))
    return list(found.values())
