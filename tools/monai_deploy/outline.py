"""Where the lesion is: as the options say, or else as the study's own SEG or RTSTRUCT says."""

from dataclasses import replace

from lesionkit.errors import UserError, listing
from lesionkit.importers.pacs.export import files_under, read_export
from lesionkit.spec.declaration import LESION_PLACES

from tools.monai_deploy.request import Request


def with_outline(request: Request) -> Request:
    """A point alone stays alone, as in a manifest. With `mask_value` it needs a mask, which is then looked for."""
    given = request.lesion.keys()
    if "mask" in given or not request.study or not (LESION_PLACES.isdisjoint(given) or "mask_value" in given):
        return request
    outlines = read_export(list(files_under(request.study))).outlines
    found = [one for one in outlines if one.may_be_a_lesion] or (outlines if "mask_value" in given else [])
    if len(found) > 1:
        listed = listing(f"{one.file}: {one}" for one in found)
        raise UserError(f"{request.study} holds {len(found)} outlines:{listed}\nChoose one with --mask FILE.")
    return replace(request, lesion={"mask": str(found[0].file), **request.lesion}) if found else request
