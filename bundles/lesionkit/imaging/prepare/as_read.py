"""A crop's middle slice as it would have been without `prepare`, to show beside it."""

from collections.abc import Mapping, Sequence

import numpy as np
from lesionkit.imaging.facts import Facts
from lesionkit.imaging.loading import read_volume
from lesionkit.imaging.resample import resample
from lesionkit.imaging.volume import Grid


def slices_as_read(inputs: Mapping[str, str], sequences: Sequence[str], facts: Facts) -> np.ndarray:
    """(sequences, x, y), from 0 to 1."""
    width, height, depth = facts["shape"]
    grid = Grid(np.array(facts["affine"]), (width, height, depth)).part((0, 0, depth // 2), (width, height, 1))
    planes = np.zeros((len(sequences), width, height), np.float32)
    for plane, name in zip(planes, sequences, strict=True):
        if name in inputs:
            values = np.nan_to_num(resample(read_volume(inputs[name]), grid, 1)[0][..., 0])
            low, high = np.percentile(values, [0.1, 99.9])
            plane[:] = np.clip((values - low) / max(high - low, 1e-12), 0, 1)
    return planes
