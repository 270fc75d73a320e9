"""Decision curves, after Vickers and Elkin (2006)."""

import numpy as np
from numpy.typing import ArrayLike


def net_benefit(positive: ArrayLike, probabilities: ArrayLike, thresholds: ArrayLike) -> np.ndarray:
    """True positives for each case, less false ones at the threshold's odds, if we act from that probability up.

    `thresholds` lie from 0 to under 1. To act on every case, give probabilities of 1.
    """
    truth, risks, levels = np.asarray(positive, bool), np.asarray(probabilities, float), np.asarray(thresholds, float)
    true, false = (side.sum() - np.searchsorted(np.sort(risks[side]), levels) for side in (truth, ~truth))
    return (true - false * levels / (1 - levels)) / len(truth)
