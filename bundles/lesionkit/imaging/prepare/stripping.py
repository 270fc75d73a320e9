"""Finding the brain in scans of a whole head, with the smaller of deepbet's two networks."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from lesionkit.errors import UserError
from lesionkit.imaging.masks import bounded
from lesionkit.imaging.overlay import onto_scan
from lesionkit.imaging.prepare.coarse import sampled
from lesionkit.imaging.prepare.registration import tissue_center
from lesionkit.imaging.quality import finite_sample
from lesionkit.imaging.volume import Grid, Volume
from scipy import ndimage

_SHAPE, _SPACING_MM = (128, 128, 128), (1.5, 1.9, 1.7)  # It learnt from whole images of about this size.
_T1_WEIGHTED = ("t1", "t1c")
_BRAIN_ML = (300.0, 2300.0)


@cache
def _network() -> torch.nn.Module:
    try:
        from deepbet.utils import DATA_PATH, load_model
    except ImportError:
        raise UserError(
            "the skull has to be removed, which needs the extra `skull`: run pip install deepbet. "
            "Or give scans without the skull"
        ) from None
    return load_model(Path(DATA_PATH, "models", "bbox_model.pt"), no_gpu=True)


def _probabilities(scan: Volume, grid: Grid) -> np.ndarray:
    """NaN outside the scan."""
    network, values = _network(), sampled(scan, grid)
    from deepbet.utils import normalize

    low, high = np.nanpercentile(values[::2, ::2, ::2], [0.5, 99.5]).tolist()
    with torch.no_grad():
        found = network(normalize(torch.from_numpy(np.nan_to_num(values, nan=low)), low, high)[None, None])
    return np.where(np.isnan(values), np.nan, found[0, 1].numpy())


def find_brain(scans: Mapping[str, Volume]) -> tuple[np.ndarray, np.ndarray]:
    """A mask and its affine, from scans that are in line. It learnt from T1, so others count only if there is none."""
    chosen = [scans[key] for key in _T1_WEIGHTED if key in scans] or list(scans.values())
    grid = Grid.around(tissue_center(chosen[0]), chosen[0].axes, _SPACING_MM, _SHAPE)
    votes = np.stack([_probabilities(scan, grid) for scan in chosen])
    parts = ndimage.label(np.nansum(votes - 0.5, axis=0) > 0)[0]
    brain = ndimage.binary_fill_holes(parts == 1 + np.bincount(parts.ravel(), minlength=2)[1:].argmax())
    if not _BRAIN_ML[0] < (size := brain.sum() * grid.voxel_ml) < _BRAIN_ML[1]:
        raise UserError(
            f"the skull could not be removed: what was taken for the brain has {size:.0f} ml. "
            "Remove it with another program"
        )
    return brain, grid.affine


def stripped(scan: Volume, brain: Volume, lesion: Volume | None) -> Volume:
    """`scan` on its own grid, blank outside the brain. The lesion stays, as one at the surface may be missed."""
    kept = np.zeros(scan.data.shape, bool, order="F")
    for part in filter(None, (bounded(brain), lesion)):
        kept |= onto_scan(part.data.astype(np.float32), part.grid, scan.grid, order=1) >= 0.5
    blank = scan.data.dtype.type(min(0, finite_sample(scan).data.min()))
    return replace(scan, data=np.where(kept, scan.data, blank))
