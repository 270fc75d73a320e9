"""Which sequence a mask was drawn on, where their grids cannot tell."""

from collections.abc import Mapping

import numpy as np
from lesionkit.imaging.lesion import Lesion
from lesionkit.imaging.prepare.coarse import sampled
from lesionkit.imaging.prepare.edges import edge_directions
from lesionkit.imaging.prepare.rigid import moved
from lesionkit.imaging.volume import Grid, Volume

_SIDE, _MARGIN_MM = 40, 60.0
_CLEARLY = 1.3


def best_outlined(scans: Mapping[str, Volume], movements: Mapping[str, np.ndarray], lesion: Lesion, first: str) -> str:
    """The sequence with which the mask must move for its outline to follow the edges of all. In doubt, `first`."""
    if lesion.mask is None:
        return first
    axes, mask = scans[first].axes, lesion.mask
    rivals = [key for key, scan in scans.items() if not lesion.reference or mask.grid.on_lattice_of(scan.grid)]
    grid = Grid.around(lesion.center, axes, [(lesion.extent(axes) + _MARGIN_MM) / _SIDE] * 3, [_SIDE] * 3)
    edges = sum(edge_directions(sampled(moved(scan, movements[key]), grid)) for key, scan in scans.items())
    padded = Volume(np.pad(mask.data, 4).astype(np.float32), mask.grid.part([-4] * 3, ()).affine)

    def fit(key: str) -> float:
        outline = edge_directions(np.nan_to_num(sampled(moved(padded, movements[key]), grid)))
        return float((outline * edges).sum())

    return max([first, *rivals], key=lambda key: max(fit(key), 0) * (_CLEARLY if key == first else 1))
