"""Whether a sequence is in line with the reference at the lesion, and the movement that puts it there."""

from typing import NamedTuple

import numpy as np
from lesionkit.imaging.prepare.edges import Template
from lesionkit.imaging.prepare.registration import best_match, refined, settled
from lesionkit.imaging.prepare.rigid import motion_mm, moved
from lesionkit.imaging.volume import Grid, Volume

_VOXEL_MM, _SIDE = 3.0, 32
_PLAINLY_AGREE, _PLAINLY_STILL_MM = 0.3, 0.7
_AGREE_WELL = 0.4
_WORTH_MOVING = ((1.5, 0.8), (4.0, 0.92))
"""The least motion in mm, each with the largest ratio of the agreement before it to that after."""


class Alignment(NamedTuple):
    movement: np.ndarray
    """The identity, if none is called for."""
    agreement: float
    """After it."""
    distinctness: float


def template_at(reference: Volume, center: np.ndarray) -> Template:
    return Template(reference, Grid.around(center, reference.axes, [_VOXEL_MM] * 3, [_SIDE] * 3))


def _is_worth(movement: np.ndarray, center: np.ndarray, before: float, after: float) -> bool:
    """Sequences in line still differ by a millimetre or two, as their slices and distortions do."""
    motion = motion_mm(movement, center)
    return any(motion >= least and before < ratio * after for least, ratio in _WORTH_MOVING)


def is_in_line(template: Template, scan: Volume) -> bool:
    """The cheap test. It may doubt a scan that is in line, which `aligned` then clears."""
    center, (before, correction) = template.grid.center, template.compare(scan)
    if before < _PLAINLY_AGREE or motion_mm(correction, center) < _PLAINLY_STILL_MM:
        return before >= _PLAINLY_AGREE
    movement, after = settled(template, scan, correction, within=0.1)
    return after >= _AGREE_WELL and not _is_worth(movement, center, before, after)


def aligned(template: Template, scan: Volume, always: bool = False) -> Alignment:
    """Registers from where the scan lies and from the best match, as a head's symmetry can mislead the search."""
    center, match = template.grid.center, best_match(template.scan, scan)
    before = template.compare(scan).agreement
    candidates = [refined(template.scan, scan, match.movement, center)]
    if template.compare(moved(scan, candidates[0])).agreement < max(_AGREE_WELL, before):
        candidates.append(refined(template.scan, scan, np.eye(4), center))
    agreements = [template.compare(moved(scan, movement)).agreement for movement in candidates]
    movement, after = candidates[np.argmax(agreements)], max(agreements)
    if _is_worth(movement, center, before, after) or (always and after > before):
        return Alignment(movement, after, match.distinctness)
    return Alignment(np.eye(4), before, match.distinctness)
