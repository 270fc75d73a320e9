"""The models that 3D Slicer's plug-in lists, which are those of the type segmentation.

It fills only segments that /info/ named beforehand, by their place in `label_names`. So a segment can be named by a
class, but not by a probability. That goes on a marker, as the plug-in also loads an answer that is a markups file.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from lesionkit.errors import UserError
from lesionkit.files import write_json
from lesionkit.imaging.lesion import locate_lesion
from lesionkit.imaging.loading import LoadImagesd, as_volume
from lesionkit.imaging.masks import bounded, lesion_voxels
from lesionkit.imaging.segmenter.drawing import NOTHING_FOUND, Segmenter
from lesionkit.imaging.volume import Volume
from lesionkit.spec.declaration import Declaration
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from tools.monai_label.cases import BoundCase, bind_case
from tools.monai_label.datastore import CaseDatastore
from tools.monai_label.inference import Predict, answer_file, label_file
from tools.monai_label.segments import LESION, lesion_segments
from tools.monai_label.served_bundle import ServedBundle
from tools.monai_label.view import View, view_of

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
"""Slicer wants it named, and does not fetch it."""


class MarkAnswer(Predict):
    """A point at the lesion's centre, whose text is the class and its probability."""

    def __init__(self, bundle: ServedBundle, datastore: CaseDatastore) -> None:
        super().__init__(bundle, datastore, InferType.SEGMENTATION, {LESION: 1})

    def __call__(self, request: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        case, answer = self.predict(request)
        scores, message = answer["probabilities"], answer["message"]
        text = f"{answer['prediction']}, probability {scores[answer['prediction']]:.2f}"
        details = ", ".join(f"{name} {value:.3f}" for name, value in scores.items())
        view = view_of(data := _loaded(case), case.scans, self.bundle.registers)
        point = {
            "label": text + " (see its description)" * bool(message),
            "description": ". ".join(filter(None, [details, message, f"{self.bundle.name}, model {answer['model']}"])),
            "position": view.point(locate_lesion(data).center).tolist(),
            "locked": True,
        }
        marker = {"type": "Fiducial", "coordinateSystem": "RAS", "controlPoints": [point]}
        path = answer_file(".mrk.json")
        write_json(Path(path), {"@schema": _SCHEMA, "markups": [marker | {"display": {"sliceProjection": True}}]})
        return path, answer


class OutlineAnswer(Predict):
    """The lesion, in the segment that is named by its class."""

    def __init__(self, bundle: ServedBundle, datastore: CaseDatastore) -> None:
        super().__init__(bundle, datastore, InferType.SEGMENTATION, {})

    def info(self) -> dict[str, Any]:
        return super().info() | {"labels": lesion_segments(self.datastore.served)}

    def __call__(self, request: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        case, answer = self.predict(request)
        data = _loaded(case)
        if (mask := locate_lesion(data).mask) is None:
            raise UserError(f"This lesion is a point, so it has no outline. Run {self.bundle.name}_answer.")
        view = view_of(data, case.scans, self.bundle.registers)
        path, segments = _in_segment(answer["prediction"], mask, view, self.datastore.served)
        return path, answer | segments


class _Mask(InferTask):
    def __init__(self, description: str, datastore: CaseDatastore) -> None:
        super().__init__(InferType.SEGMENTATION, {LESION: 1}, dimension=3, description=description)
        self.datastore = datastore

    def is_valid(self) -> bool:
        return True

    def bound(self, request: Mapping[str, Any], further: Sequence[str] = ()) -> tuple[BoundCase, ServedBundle]:
        """By the sequences of the bundle that takes most of the case's."""
        found, problems = [], []
        for bundle in self.datastore.served:
            takes = Declaration(bundle.sequences(), optional_sequences=bundle.sequences())
            try:
                found.append((bind_case(request, takes, self.datastore, further, needs_lesion=False), bundle))
            except UserError as error:
                problems.append(error)
        if not found:
            raise problems[0]
        return max(found, key=lambda one: len(one[0].scans))


class ShowMask(_Mask):
    """The plug-in runs it on each new sample, so a case with no mask is no error, and changes no segment."""

    def __init__(self, datastore: CaseDatastore) -> None:
        super().__init__("Shows the mask that the classifiers would use", datastore)

    def __call__(self, request: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        case, bundle = self.bound(request)
        has_mask = (data := _loaded(case)).get("mask") is not None
        view = view_of(data, case.scans, has_mask and bundle.registers)
        if not has_mask:
            nothing = label_file(np.zeros(view.grid.shape, np.uint8), view.grid)
            return nothing, {"message": "there is no mask", "label_names": {"background": 0}}
        mask = lesion_voxels(as_volume(data["mask"], "mask"), data.get("mask_value"), view.grid)
        return _in_segment(LESION, mask, view, self.datastore.served)


class DrawMask(_Mask):
    """Nothing is stored until the user submits it."""

    def __init__(self, segmenter: Segmenter, datastore: CaseDatastore) -> None:
        super().__init__(f"A model-made mask, by {segmenter.folder.name}. Check it, then submit it", datastore)
        self.segmenter = segmenter

    def __call__(self, request: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        case, _ = self.bound(request, self.segmenter.sequences)
        data = LoadImagesd(list(case.scans))(case.images)
        if not (mask := self.segmenter.draw(data)).data.any():
            raise UserError(NOTHING_FOUND)
        if isinstance(image := request["scans"], str) and self.datastore.holds(image):
            self.datastore.drawn[image] = replace(box := bounded(mask), data=box.data > 0)
        return _in_segment(LESION, mask, view_of(data, case.scans, registered=False), self.datastore.served)


def _loaded(case: BoundCase) -> dict[str, Any]:
    return LoadImagesd(list(case.scans))(case.images | case.lesion)


def _in_segment(name: str, mask: Volume, view: View, served: Sequence[ServedBundle]) -> tuple[str, dict[str, Any]]:
    """The lesion's other segments are named too, and so emptied: an earlier answer must not stay on show."""
    segments = lesion_segments(served)
    return label_file(view.inside(mask) * np.uint8(segments[name]), view.grid), {"label_names": segments}
