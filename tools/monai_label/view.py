"""The one scan that a viewer shows of a case, and where the lesion lies on it."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.cache import default_cache_dir
from lesionkit.imaging.loading import as_volume
from lesionkit.imaging.overlay import onto_scan
from lesionkit.imaging.prepare.rigid import STILL, moved
from lesionkit.imaging.prepare.step import Prepared
from lesionkit.imaging.volume import Grid, Volume
from nibabel.affines import apply_affine

VIEWED = ("flair", "t2")
"""What lesions are drawn on. A viewer takes one file, and gets the first of these that a case has."""


def viewed_among(sequences: Collection[str]) -> str:
    return next((name for name in VIEWED if name in sequences), min(sequences))


@dataclass(frozen=True)
class View:
    grid: Grid
    movement: np.ndarray
    """From the sequence that the lesion was marked on, to the one that is shown."""

    def point(self, ras: np.ndarray) -> np.ndarray:
        return apply_affine(self.movement, ras)

    def inside(self, mask: Volume) -> np.ndarray:
        return onto_scan((mask.data > 0).astype(np.float32), moved(mask, self.movement).grid, self.grid, order=0) > 0


def view_of(data: Mapping[str, Any], sequences: Collection[str], registered: bool) -> View:
    """A submitted mask counts as drawn on the scan that is shown, so a lesion must be shown in line with that one."""
    name, movement = viewed_among(sequences), STILL
    if registered:
        with suppress(UserError):  # The classifiers refuse such a case, and its mask must be seen to be mended.
            scene = Prepared(tuple(sequences), cache_dir=Path(default_cache_dir()))(data)["scene"]
            movement = np.linalg.inv(scene.facts["movements"].get(name, STILL))
    return View(as_volume(data[name], name).grid, movement)
