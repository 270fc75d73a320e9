"""The step of preprocessing that goes just before the crop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from lesionkit.errors import UserError, choice
from lesionkit.imaging.background import with_dark_background
from lesionkit.imaging.crop import CropLesiond
from lesionkit.imaging.features.both import BothCropsd
from lesionkit.imaging.lesion import Lesion
from lesionkit.imaging.loading import as_tensor
from lesionkit.imaging.prepare import alignment
from lesionkit.imaging.prepare.alignment import Alignment
from lesionkit.imaging.prepare.edges import Template
from lesionkit.imaging.prepare.memo import remembered
from lesionkit.imaging.prepare.reference import best_outlined
from lesionkit.imaging.prepare.registration import tissue_center
from lesionkit.imaging.prepare.rigid import STILL, is_still, moved, shift_mm
from lesionkit.imaging.prepare.skull import is_stripped, is_whole_head
from lesionkit.imaging.prepare.stripping import find_brain, stripped
from lesionkit.imaging.quality import require_lesion_in_tissue
from lesionkit.imaging.scene import Scene, scene_of, sequences_in
from lesionkit.imaging.volume import Volume
from lesionkit.spec.declaration import LESION_PLACES
from monai.transforms import Compose, Transform

PREPARE_MODES = ("auto", "always", "never")
SKULL_REMOVED = "the skull was removed"
_NOTED_OFFSET_MM = 5.0


@dataclass(frozen=True)
class Prepared(Transform):
    """Put the sequences in line at the lesion, and remove the skull if `skull` is False. With None it stays.

    A case that needs neither is handed on as it came. Unless it is of the `brain`, only "always" moves it.
    """

    keys: Sequence[str]
    prepare: str = "auto"
    skull: bool | None = None
    brain: bool = True
    optional: Sequence[str] = ()
    cache_dir: Path | None = None

    def __post_init__(self) -> None:
        choice("prepare", self.prepare, PREPARE_MODES)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        scans = sequences_in(data, self.keys, self.optional)
        located = any(data.get(column) is not None for column in LESION_PLACES)
        scene = scene_of(data, scans) if located else Scene(Lesion(tissue_center(next(iter(scans.values())))), {})
        reference = scene.lesion.reference or next(iter(scans))
        if located:
            require_lesion_in_tissue(reference, scans[reference], scene.lesion, scene.lesion.extent(np.eye(3)))
        ready: Mapping[str, Volume] = scans
        if self.prepare == "always" or (self.prepare == "auto" and self.brain):
            ready = self._in_line(scans, reference, scene)
        else:
            _measure_offsets(scans, reference, scene)
        if self.brain:
            ready = self._with_skull_matched(ready, scene)
        changed = {
            key: as_tensor(replace(scan, data=scan.data.copy("K")))  # torch has no negative strides.
            for key, scan in ready.items()
            if scan is not scans[key]
        }
        return {**data, **changed, **({"scene": scene} if located else {})}

    def _in_line(self, scans: Mapping[str, Volume], reference: str, scene: Scene) -> dict[str, Volume]:
        center, plain = scene.lesion.center, {key: with_dark_background(scan, scan) for key, scan in scans.items()}
        found = self._alignments(plain, reference, center)
        if not all(is_still(one.movement) for one in found.values()):
            movements = {reference: STILL} | {key: one.movement for key, one in found.items()}
            if not is_still(movements[drawn_on := best_outlined(plain, movements, scene.lesion, reference)]):
                reference, found = drawn_on, self._alignments(plain, drawn_on, center)
        scene.notes += _doubts(scans, reference, found)
        movements = {key: one.movement for key, one in found.items() if not is_still(one.movement)}
        shifts = {key: shift_mm(movement, center) for key, movement in movements.items()}
        scene.changes += [f"{key} was moved by {mm:.1f} mm onto {reference}" for key, mm in shifts.items()]
        scene.facts["shift_mm"] = max(shifts.values(), default=0.0)
        scene.facts["movements"] = {key: movement.tolist() for key, movement in movements.items()}
        return {key: moved(scan, movements[key]) if key in movements else scan for key, scan in scans.items()}

    def _alignments(self, scans: Mapping[str, Volume], reference: str, center: np.ndarray) -> dict[str, Alignment]:
        template = alignment.template_at(scans[reference], center)
        return {key: self._alignment(template, scan) for key, scan in scans.items() if key != reference}

    def _alignment(self, template: Template, scan: Volume) -> Alignment:
        always = self.prepare == "always"
        if not always and alignment.is_in_line(template, scan):
            return Alignment(STILL, 1.0)
        scans, center = (template.scan, scan), template.grid.center
        work = partial(alignment.aligned, *scans, center, always)
        return Alignment(*remembered(self.cache_dir, scans, ["movement", always, center.tolist()], work))

    def _with_skull_matched(self, scans: Mapping[str, Volume], scene: Scene) -> Mapping[str, Volume]:
        unstripped = [key for key, scan in scans.items() if not is_stripped(scan)]
        scene.facts["skull"] = bool(unstripped)
        if self.skull and not unstripped:
            scene.notes.append("the scans have no skull, but the model was trained on scans with it")
        if self.skull is not False or not unstripped:
            return scans
        heads = {key: scans[key] for key in unstripped if is_whole_head(scans[key])}
        if self.prepare == "never" or not heads:
            why = "prepare is never" if heads else "too little of the head is there to remove it"
            scene.notes.append(f"{', '.join(unstripped)} may show the skull, unlike the training scans, and {why}")
            return scans
        brain = Volume(*remembered(self.cache_dir, heads.values(), ["brain", *heads], partial(find_brain, heads)))
        scene.changes.append(SKULL_REMOVED)
        scene.facts["skull"] = False
        return {**scans, **{key: stripped(scans[key], brain, scene.lesion.mask) for key in unstripped}}


def _doubts(scans: Mapping[str, Volume], reference: str, found: Mapping[str, Alignment]) -> list[str]:
    """Scans on one grid that all match nothing have too few edges to judge by, and are taken as they are."""
    doubtful = [key for key, one in found.items() if one.agreement < alignment.DOUBTFUL]
    for key in (key for key in doubtful if found[key].agreement < alignment.UNRELATED):
        if len(doubtful) < len(found) or not scans[key].grid.on_lattice_of(scans[reference].grid):
            raise UserError(
                f"{key} ({scans[key].name}) could not be registered to {reference}: no position matches at the lesion. "
                "Does it show the same head, and the lesion? To crop the scans as they lie, give --prepare never"
            )
    return [f"{', '.join(doubtful)} matches {reference} poorly: is it of the same patient?"] if doubtful else []


def _measure_offsets(scans: Mapping[str, Volume], reference: str, scene: Scene) -> None:
    others = {key: scan for key, scan in scans.items() if key != reference}
    offsets = {key: alignment.offset_mm(scans[reference], scan, scene.lesion.center) for key, scan in others.items()}
    scene.facts["offset_mm"] = max((mm for mm in offsets.values() if mm is not None), default=None)
    scene.notes += [
        f"{key} lies {mm:.0f} mm from {reference} at the lesion, and was left so: --prepare always registers it"
        for key, mm in offsets.items()
        if mm and mm >= _NOTED_OFFSET_MM
    ]


def with_preparation(steps: Compose, prepare: str, skull: bool | None, cache_dir: str | Path | None) -> Compose:
    """`steps`, with `Prepared` before the crop, in place of any that was there. A crop of the user's own gets none."""
    result: list[Any] = [step for step in steps.transforms if not isinstance(step, Prepared)]
    for place, step in enumerate(result):
        if isinstance(crop := step.features if isinstance(step, BothCropsd) else step, CropLesiond):
            folder = Path(cache_dir) if cache_dir else None
            result.insert(place, Prepared(crop.keys, prepare, skull, crop.brain, crop.optional, folder))
            break
    return Compose(result)
