"""Marking a submitted mask as model-made, if the segmenter drew it."""

import math
from pathlib import Path

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.masks import lesion_voxels
from lesionkit.imaging.outlines.reading import read_mask
from lesionkit.imaging.segmenter.saved import CORRECTED, MODEL_MADE, origin
from lesionkit.imaging.volume import Volume
from nibabel.affines import apply_affine


def origin_of_submitted(label: Path, mask_value: str | None, drawn: Volume | None, earlier: Path) -> str | None:
    """`drawn` is what the segmenter last showed for the image. `earlier` is the label that this one replaces."""
    if drawn is None:
        return origin(earlier) and CORRECTED
    try:
        lesion = lesion_voxels(*read_mask(label, {}, mask_value))
    except UserError:
        return CORRECTED
    is_within = drawn.at(apply_affine(lesion.affine, np.argwhere(lesion.data))).all()
    return MODEL_MADE if is_within and math.isclose(lesion.filled_ml, drawn.filled_ml, rel_tol=1e-5) else CORRECTED
