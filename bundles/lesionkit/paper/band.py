"""The 95% band of an ROC curve, from the same bootstrap over patients as the AUC's interval."""

import numpy as np
from lesionkit.evaluation.intervals import AUC_EXTRA_PATIENTS, resampled_intervals

FALSE_RATES = np.arange(101) / 100


def roc_band(positive: np.ndarray, values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The least and the greatest sensitivity at each of `FALSE_RATES`. `owners` numbers each case's patient."""

    def sensitivities(rightly: bool, weights: np.ndarray) -> dict[int, np.ndarray]:
        # The bootstrap's two extra cases: a negative and a positive one, at the two ends of the scale.
        extra = np.array([values.min() - 1, values.max() + 1])
        truth, scores = np.r_[positive, False, True], np.r_[values, extra if rightly else extra[::-1]]
        order = np.argsort(-scores)
        ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
        ranked = weights[:, order]
        true, false = ((ranked * side[order]).cumsum(axis=1)[:, ends] for side in (truth, ~truth))
        curves = [
            np.interp(FALSE_RATES * x[-1], np.r_[0, x], np.r_[0, y]) / y[-1] for x, y in zip(false, true, strict=True)
        ]
        return dict(enumerate(np.transpose(curves)))

    return np.transpose(list(resampled_intervals(sensitivities, owners, 2, AUC_EXTRA_PATIENTS).values()))
