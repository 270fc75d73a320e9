"""Where the lesion is: as the options say, or else as the study's own SEG or RTSTRUCT says."""

from dataclasses import replace

from lesionkit.errors import UserError, listing
from lesionkit.imaging.outlines.search import lesion_outlines
from lesionkit.importers.search import walk
from lesionkit.spec.declaration import LESION_PLACES

from tools.monai_deploy.request import Request


def with_outline(request: Request) -> Request:
    """A point alone stays alone, as in a manifest. With `mask_value` it needs a mask, which is then looked for."""
    given = request.lesion.keys()
    if "mask" in given or not request.study or not (LESION_PLACES.isdisjoint(given) or "mask_value" in given):
        return request
    files = [folder / name for folder, names in walk(request.study) for name in names]
    found = lesion_outlines(files) or (lesion_outlines(files, with_organs=True) if "mask_value" in given else {})
    if len(found) > 1:
        listed = listing(f"{file}: {what}" for file, what in found.items())
        raise UserError(f"{request.study} holds {len(found)} outlines:{listed}\nChoose one with --mask FILE.")
    return replace(request, lesion={"mask": str(*found), **request.lesion}) if found else request
