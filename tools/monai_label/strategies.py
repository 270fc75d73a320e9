"""Label's own strategies give only the cases with no submitted mask. This one reaches them all."""

from collections.abc import Mapping
from typing import Any

from lesionkit.errors import UserError
from monailabel.interfaces.tasks.strategy import Strategy

from tools.monai_label.datastore import CaseDatastore


class EveryCase(Strategy):
    def __init__(self) -> None:
        super().__init__("Each case in turn, or the one that the option `image` names")
        self._last = ""

    def info(self) -> dict[str, Any]:
        return super().info() | {"config": {"image": ""}}

    def __call__(self, request: Mapping[str, Any], datastore: CaseDatastore) -> dict[str, str] | None:
        images, named = sorted(datastore.list_images()), str(request.get("image") or "").strip()
        if named and named not in images:
            raise UserError(f"There is no image {named!r} in the studies.")
        if not images:
            return None
        self._last = named or next((image for image in images if image > self._last), images[0])
        return {"id": self._last}
