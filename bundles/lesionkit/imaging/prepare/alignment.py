"""Whether a sequence is in line with the reference at the lesion, and the movement that puts it there."""

from typing import NamedTuple

import numpy as np
from lesionkit.imaging.prepare.edges import Template
from lesionkit.imaging.prepare.registration import best_match, refined, settled
from lesionkit.imaging.prepare.rigid import STILL, motion_mm, moved, shift_mm
from lesionkit.imaging.volume import Volume

UNRELATED, DOUBTFUL, _SURE = 0.08, 0.2, 0.3
"""Agreements. Noise gave up to 0.03, another patient's brain 0.15 to 0.25, and a patient's own 0.23 or more."""

_VOXEL_MM, _SIDE, _SMALL_SIDE = 3.0, 32, 22
_PLAINLY_STILL_MM = 0.7
_WORTH_MOVING = ((1.5, 0.8), (4.0, 0.92))
"""The least motion in mm, each with the largest ratio of the agreement before it to that after."""


class Alignment(NamedTuple):
    movement: np.ndarray
    """The identity, if none is called for."""
    agreement: float
    """After it."""


def template_at(reference: Volume, center: np.ndarray) -> Template:
    return Template.around(reference, center, _VOXEL_MM, _SIDE)


def _is_worth(movement: np.ndarray, center: np.ndarray, before: float, after: float) -> bool:
    """Sequences in line still differ by a millimetre or two, as their slices and distortions do."""
    motion = motion_mm(movement, center)
    return any(motion >= least and before < ratio * after for least, ratio in _WORTH_MOVING)


def is_in_line(template: Template, scan: Volume) -> bool:
    """The cheap test. It may doubt a scan that is in line, which `aligned` then clears."""
    center, (before, correction) = template.grid.center, template.compare(scan)
    if before < DOUBTFUL or motion_mm(correction, center) < _PLAINLY_STILL_MM:
        return before >= DOUBTFUL
    movement, after = settled(template, scan, correction, within=0.1)
    return after >= _SURE and not _is_worth(movement, center, before, after)


def aligned(template: Template, scan: Volume, always: bool = False) -> Alignment:
    """If the best match is in doubt, it also starts from where the scan lies, as symmetry can mislead the search."""
    center, before = template.grid.center, template.compare(scan).agreement

    def starting_at(start: np.ndarray) -> Alignment:
        movement = refined(template.scan, scan, start, center)
        return Alignment(movement, template.compare(moved(scan, movement)).agreement)

    best = starting_at(best_match(template.scan, scan))
    if best.agreement < max(_SURE, before):
        best = max(best, starting_at(STILL), key=lambda one: one.agreement)
    needed = _is_worth(best.movement, center, before, best.agreement) or (always and best.agreement > 0.95 * before)
    return best if needed and best.agreement >= UNRELATED else Alignment(STILL, before)


def offset_mm(reference: Volume, scan: Volume, center: np.ndarray) -> float | None:
    """How far `scan` lies from `reference` at `center`, if their edges tell."""
    near = Template.around(reference, center, _VOXEL_MM, _SMALL_SIDE)
    movement, agreement = settled(near, scan, STILL, within=0.15)
    if 0 < agreement < DOUBTFUL:
        movement, agreement = aligned(template_at(reference, center), scan)
    return shift_mm(movement, center) if agreement >= DOUBTFUL else None
