"""Whether several segments are parts of one lesion. A lesion nests in its organ too, so names count as well."""

import re
from collections.abc import Sequence
from itertools import product

import numpy as np
from lesionkit.imaging.outlines.segment import Segment, joined
from lesionkit.imaging.volume import Volume
from nibabel.affines import apply_affine
from scipy import ndimage

_PART = r"o?edema\w*|necro\w+|\w*enhanc\w+|core|whole|cyst\w*|solid|rim|peritumou?r\w*|snfh|n?etc?|ncr|ed|tc|wt"
_LESION = r"tumou?r\w*|lesion\w*|\w+oma|metasta\w+|cancer|neoplas\w+|mass|nodule|gtv\w*|gbm|abnormal\w*"
_ANATOMY = (
    r"prostat\w*|gland|zone|[ptc]z|cg|wg|brain\w*|head|skull|body|external|skin|liver|kidney|lung|breast|bladder|rectum"
    r"|urethra|ventricles?|matter|csf|organ"
)
_NEVER = r"[cpi]tv\w*|margin|cavity|background|normal|healthy|contralateral|stroma"
_DIRECTIONS = np.array([step for step in product(range(-2, 3), repeat=3) if any(step)], float)
_ENCLOSED = 0.7
_LEAST_INNER = 0.1  # A smaller share of an outline that is not named as a lesion may as well be a lesion in its organ.
_SAMPLED_VOXELS = 20_000


def _says(name: str, words: str) -> bool:
    found = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).casefold())
    return any(re.fullmatch(words, word) for word in found)


def names_lesion(name: str) -> bool:
    return _says(name, f"{_PART}|{_LESION}")


def names_no_lesion(name: str) -> bool:
    """An organ, or a margin round the lesion. `Prostate lesion` is a lesion, and `Whole gland` is not."""
    return _says(name, _NEVER) or (_says(name, _ANATOMY) and not _says(name, _LESION))


def nest(segments: Sequence[Segment]) -> bool:
    """Each touches the larger ones, and lies within their outline unless all are named as a tumour's parts."""
    drawn = [(segment, voxels) for segment in segments if (voxels := segment.voxels)]
    drawn.sort(key=lambda pair: -pair[1].grid.volume_ml)
    outermost, whole = drawn[0]
    all_parts = all(_says(segment.name, _PART) for segment, _ in drawn)
    parts = [voxels for _, voxels in drawn[1:]]
    if not names_lesion(outermost.name) and sum(part.filled_ml for part in parts) < _LEAST_INNER * whole.filled_ml:
        return False
    while parts:
        fitting = [part for part in parts if (all_parts or _is_enclosed(part, whole)) and _touches(part, whole)]
        if not fitting:
            return False
        whole, parts = joined([whole, *fitting]), [part for part in parts if not any(part is one for one in fitting)]
    return True


def _points(part: Volume) -> np.ndarray:
    voxels = np.argwhere(part.data)
    return apply_affine(part.affine, voxels[:: 1 + len(voxels) // _SAMPLED_VOXELS])


def _is_enclosed(part: Volume, whole: Volume) -> bool:
    """By the convex outline, as a core seldom has oedema on every side."""
    reach = (_points(whole) @ _DIRECTIONS.T).max(axis=0) + 1e-3
    return bool((_points(part) @ _DIRECTIONS.T <= reach).all(axis=1).mean() >= _ENCLOSED)


def _touches(part: Volume, whole: Volume) -> bool:
    padded = joined([whole])
    grown = Volume(ndimage.maximum_filter(padded.data, 3), padded.affine)
    return bool(grown.at(apply_affine(part.affine, np.argwhere(part.data))).any())
