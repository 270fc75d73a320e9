"""The ROC, calibration and decision curves of one class against the rest, for the report and for `paper/` alike.

A `frame` draws the axes' labels and the lines to judge a curve by.
"""

from typing import Any

import numpy as np
from lesionkit.evaluation.decision import net_benefit
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.metrics import roc_curve

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Told apart by the colour-blind.
GREY = "#9aa3b0"
_THRESHOLDS = np.arange(1, 100) / 100


def roc_frame(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity")


def roc_line(axes: Axes, positive: np.ndarray, values: np.ndarray, **style: Any) -> Line2D:
    return axes.plot(*roc_curve(positive, values)[:2], **style)[0]


def calibration_frame(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
    axes.set(xlabel="Predicted probability", ylabel="Observed proportion")


def risk_groups(probabilities: np.ndarray) -> list[np.ndarray]:
    """Masks that part the cases at quantiles of their probabilities, into 3 to 10 groups. Ties stay together."""
    count = int(np.clip(len(probabilities) // 15, 3, 10))
    groups = np.searchsorted(np.quantile(probabilities, np.arange(1, count) / count), probabilities)
    return [groups == number for number in np.unique(groups)]


def calibration_points(axes: Axes, positive: np.ndarray, probabilities: np.ndarray, **style: Any) -> Line2D:
    points = [(probabilities[group].mean(), positive[group].mean()) for group in risk_groups(probabilities)]
    marked: dict = {"marker": "o", "markersize": 4, **style}
    return axes.plot(*np.transpose(points), **marked)[0]


def decision_frame(axes: Axes, positive: np.ndarray) -> None:
    everyone = net_benefit(positive, np.ones(len(positive)), _THRESHOLDS)
    axes.plot(_THRESHOLDS, everyone, color=GREY, linewidth=1, label="Act on all")
    axes.plot([0, 1], [0, 0], ":", color="black", linewidth=1, label="Act on none")
    top = max(float(positive.mean()), 0.05)
    axes.set(xlabel="Threshold probability", ylabel="Net benefit", xlim=(0, 1), ylim=(-0.15 * top, 1.08 * top))


def decision_line(axes: Axes, positive: np.ndarray, probabilities: np.ndarray, **style: Any) -> Line2D:
    return axes.plot(_THRESHOLDS, net_benefit(positive, probabilities, _THRESHOLDS), **style)[0]
