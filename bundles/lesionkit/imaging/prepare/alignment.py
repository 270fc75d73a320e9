"""Whether a sequence is in line with the reference at the lesion, and the movement that puts it there."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from lesionkit.imaging.prepare.edges import EdgeMatch, Template
from lesionkit.imaging.prepare.registration import best_match, refined, settled
from lesionkit.imaging.prepare.rigid import STILL, motion_mm, moved, shift_mm
from lesionkit.imaging.volume import Volume

UNRELATED, DOUBTFUL, _SURE = 0.08, 0.2, 0.3
"""Agreements. Noise gave up to 0.03, another patient's brain 0.15 to 0.25, and a patient's own 0.23 or more."""

_VOXEL_MM, _TESTING_SIDE, _JUDGING_SIDE, _OFFSET_SIDE = 3.0, 28, 32, 22
_PLAINLY_IN_LINE = ((0.12, 0.5), (DOUBTFUL, 0.7), (0.4, 1.4))
"""The least agreement, each with the largest motion in mm that a first step may ask for."""
_LEAST_INSIDE, _SMALL_STEP_MM = 0.12, 2.2
"""Inside one outline, a patient's own sequences agreed by 0.14 or more, and asked for steps of up to 2 mm."""
_SURE_BY_STRONGEST = 0.6
"""Real sequences that were 5 mm or more apart reached 0.5."""
_WORTH_MOVING = ((1.5, 0.8), (4.0, 0.92))
"""The least motion in mm, each with the largest ratio of the agreement before it to that after."""


class Alignment(NamedTuple):
    movement: np.ndarray
    """The identity, if none is called for."""
    agreement: float
    """After the movement."""


def template_at(reference: Volume, center: np.ndarray) -> Template:
    return Template.around(reference, center, _VOXEL_MM, _TESTING_SIDE)


def _is_worth(movement: np.ndarray, center: np.ndarray, before: EdgeMatch, after: float) -> bool:
    """Sequences in line still differ by a millimetre or two, as their slices and distortions do."""
    motion, rules = motion_mm(movement, center), _WORTH_MOVING[-1:] if before.one_outline else _WORTH_MOVING
    return any(motion >= least and before.agreement < ratio * after for least, ratio in rules)


def is_in_line(template: Template, scan: Volume) -> bool:
    """The cheap test. It may doubt a scan that is in line, which `aligned` then clears."""
    center, before = template.grid.center, template.compare(scan)
    motion = motion_mm(before.correction, center)
    if any(before.agreement >= least and motion < most for least, most in _PLAINLY_IN_LINE):
        return True
    if before.one_outline:
        nearly = before.agreement >= _LEAST_INSIDE and motion < _SMALL_STEP_MM
        if nearly and shift_mm(template.shift_within_outline(before), center) < 1.1 * _VOXEL_MM:
            return True
        return template.strongest_within_outline(before).item() >= _SURE_BY_STRONGEST
    if before.agreement < DOUBTFUL:
        return False
    movement, after = settled(template, scan, before.correction, within=0.2, one_outline=False)
    return after >= _SURE and not _is_worth(movement, center, before, after)


def aligned(reference: Volume, scan: Volume, center: np.ndarray, always: bool = False) -> Alignment:
    """While the best match is in doubt, it tries another start, as symmetry can mislead a search."""
    template = Template.around(reference, center, _VOXEL_MM, _JUDGING_SIDE)
    before = template.compare(scan)

    def starting_at(start: np.ndarray) -> Alignment:
        movement = refined(reference, scan, start, center, before.one_outline)
        return Alignment(movement, template.compare(moved(scan, movement), before.one_outline).agreement)

    def starts() -> Iterator[np.ndarray]:
        if before.one_outline:
            yield template.shift_within_outline(before)
        yield best_match(reference, scan)
        yield STILL

    best = Alignment(STILL, -1.0)
    for found in map(starting_at, starts()):
        best = max(best, found, key=lambda one: one.agreement)
        if best.agreement >= max(_SURE, before.agreement):
            break
    wanted = always and best.agreement > 0.95 * before.agreement
    needed = wanted or _is_worth(best.movement, center, before, best.agreement)
    if before.one_outline:
        return _confirmed(template, scan, best.movement if needed and best.agreement >= _LEAST_INSIDE else STILL)
    return best if needed and best.agreement >= UNRELATED else Alignment(STILL, before.agreement)


def _confirmed(template: Template, scan: Volume, movement: np.ndarray) -> Alignment:
    """Inside one outline, a faint pattern can mislead, so the strongest edges have a veto. All edges then judge."""
    before, after = (template.compare(moved(scan, one), one_outline=False) for one in (STILL, movement))
    unmoved, strongest = template.strongest_within_outline(before, after)
    return Alignment(movement, after.agreement) if strongest >= 0.8 * unmoved else Alignment(STILL, before.agreement)


def offset_mm(reference: Volume, scan: Volume, center: np.ndarray) -> float | None:
    """How far `scan` lies from `reference` at `center`, if their edges tell."""
    near = Template.around(reference, center, _VOXEL_MM, _OFFSET_SIDE)
    movement, agreement = settled(near, scan, STILL, within=0.15)
    if 0 < agreement < DOUBTFUL:
        movement, agreement = aligned(reference, scan, center)
    return shift_mm(movement, center) if agreement >= DOUBTFUL else None
