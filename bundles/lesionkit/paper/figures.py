"""The ROC, calibration and decision curves. With more than two classes, each has a panel against the rest."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lesionkit.evaluation.intervals import patient_numbers, share_interval
from lesionkit.evaluation.outcomes import scored_classes
from lesionkit.paper.band import FALSE_RATES, roc_band
from lesionkit.paper.canvas import LARGE, LINE, ONE_COLUMN, TWO_COLUMNS, journal_style, new_figure, save, wrapped
from lesionkit.report import curves
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

# Each differs in its dashes and its marker too, for print in grey.
_DASHES = ("-", (0, (4, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1.5, 1)), (0, (8, 2, 1, 1, 1, 2)))
_MARKERS = "os^Dvp*"
_LEFT, _RIGHT, _TOP, _UNDER_AXES, _KEY = 40, 9, 7, 30, 32
_UNIT = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)}


@dataclass(frozen=True)
class Contender:
    name: str
    table: pd.DataFrame
    per_class: Mapping[str, Mapping[str, Any]]
    """Each class's `auc`, with its `intervals`."""
    probabilistic: bool = True


@dataclass(frozen=True)
class _Curve:
    """One contender's, for one class."""

    contender: Contender
    label: str
    place: int

    @property
    def positive(self) -> np.ndarray:
        return (self.contender.table["label"] == self.label).to_numpy(bool)

    @property
    def values(self) -> np.ndarray:
        return self.contender.table[f"p_{self.label}"].to_numpy(float)

    @property
    def owners(self) -> np.ndarray:
        return patient_numbers(self.contender.table["patient_id"].tolist())

    @property
    def style(self) -> dict[str, Any]:
        colour, dashes = (own[self.place % len(own)] for own in (curves.COLOURS, _DASHES))
        weight = {"linewidth": 1, "zorder": 3} if self.place else {"linewidth": 1.5, "zorder": 4}
        return {"color": colour, "linestyle": dashes, **weight}


Key = list[tuple[Line2D, str]]


def _roc(axes: Axes, own: Sequence[_Curve]) -> Key:
    curves.roc_frame(axes)
    axes.set(**_UNIT)
    key = []
    for curve in own:
        if 0 < curve.positive.sum() < len(curve.positive):
            if not curve.place:
                band = roc_band(curve.positive, curve.values, curve.owners)
                axes.fill_between(FALSE_RATES, *band, color="#d3e5f1", linewidth=0)  # Print has no transparency.
            line = curves.roc_line(axes, curve.positive, curve.values, **curve.style)
            scores = curve.contender.per_class[curve.label]
            interval = " ({:.2f}–{:.2f})".format(*ends) if (ends := scores["intervals"]["auc"]) else ""
            key.append((line, f"{curve.contender.name}: AUC {scores['auc']:.2f}{interval}"))
    if not key:
        axes.text(0.03, 0.97, "No curve: a class\nhas no test cases", va="top")
    return key


def _calibration(axes: Axes, own: Sequence[_Curve]) -> Key:
    curves.calibration_frame(axes)
    axes.set(**_UNIT)
    key = []
    for curve in own:
        marker = {"marker": _MARKERS[curve.place % len(_MARKERS)], "markersize": 3.5, "markeredgewidth": 0.7}
        marker |= {"markerfacecolor": "white"} if curve.place else {}
        line = curves.calibration_points(axes, curve.positive, curve.values, **curve.style, **marker)
        key.append((line, curve.contender.name))
    first, owners = own[0], own[0].owners
    ends = np.array([share_interval(first.positive, group, owners) for group in curves.risk_groups(first.values)])
    axes.vlines(key[0][0].get_xdata(), *ends.T, color=first.style["color"], linewidth=0.6)
    return key


def _decision(axes: Axes, own: Sequence[_Curve]) -> Key:
    curves.decision_frame(axes, own[0].positive)
    plain = [(line, str(line.get_label())) for line in axes.lines]
    return [(curves.decision_line(axes, c.positive, c.values, **c.style), c.contender.name) for c in own] + plain


def _write(
    folder: Path, name: str, draw: Callable[[Axes, Sequence[_Curve]], Key], panels: Mapping[str, Sequence[_Curve]]
) -> None:
    """Each key lies under its axes, and the figure grows to hold it, so that no name can hide a curve."""
    across = 2 if len(panels) == 4 else min(len(panels), 3)
    width = ONE_COLUMN if across == 1 else TWO_COLUMNS / across
    side, figure = width - _LEFT - _RIGHT, new_figure(width * across, 1)
    drawn = []
    for title, own in panels.items():
        axes = figure.add_axes((0, 0, 1, 1))
        key = [(line, wrapped(words, width - _KEY - _RIGHT)) for line, words in draw(axes, own)]
        drawn.append((axes, wrapped(title, side, LARGE), key))
    above = _TOP + max(len(title) for _, title, _ in drawn) * 1.3 * LARGE
    below = _UNDER_AXES + _TOP + max(sum(len(lines) * LINE + 2 for _, lines in key) for _, _, key in drawn)
    row_height = above + side + below
    height = row_height * math.ceil(len(panels) / across)
    figure.set_figheight(height / 72)
    for number, (axes, lines, key) in enumerate(drawn):
        left, bottom = number % across * width, height - (number // across + 1) * row_height + below
        axes.set_position(((left + _LEFT) / (width * across), bottom / height, side / (width * across), side / height))
        axes.set_title("\n".join(lines), y=1, pad=4)
        # Fixed places spare matplotlib from measuring every tick for them.
        axes.xaxis.set_label_coords(0.5, -17 / side)
        axes.yaxis.set_label_coords(-29 / side, 0.5)
        axes.locator_params(nbins=6)
        if key:
            corner = ((left + 6) / (width * across), (bottom - _UNDER_AXES) / height)
            labels = ["\n".join(lines) for _, lines in key]
            looks = {"frameon": False, "borderaxespad": 0, "borderpad": 0.2, "handlelength": 2.8, "labelspacing": 0.3}
            figure.legend([line for line, _ in key], labels, loc="upper left", bbox_to_anchor=corner, **looks)
    save(figure, folder, name)


def write_curves(folder: Path, classes: Sequence[str], contenders: Sequence[Contender]) -> None:
    """The first of `contenders` is the one under test."""
    labels = [classes[number] for number in scored_classes(len(classes))]
    other = classes[0] if len(classes) == 2 else "the rest"
    with journal_style():
        for name, draw in (("roc", _roc), ("calibration", _calibration), ("decision_curve", _decision)):
            if shown := [(n, one) for n, one in enumerate(contenders) if one.probabilistic or draw is _roc]:
                panels = {f"{c} against {other}": [_Curve(one, c, n) for n, one in shown] for c in labels}
                _write(folder, name, draw, panels)
