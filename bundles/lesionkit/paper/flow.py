"""The flow diagram, from import to analysis."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lesionkit.cohort.case import Case
from lesionkit.paper.canvas import LINE, ONE_COLUMN, SMALL, journal_style, new_figure, save, wrapped
from lesionkit.paper.prose import counted, size_of
from lesionkit.paper.study import SEEN, TEST, ScoredStudy
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

_MARGIN, _PADDING, _GAP = 3, 4, 11
_MAIN_WIDTH, _STEM, _SIDE_LEFT = 180, 42, 62
_MOST_REASONS = 8


@dataclass(frozen=True)
class FlowBox:
    title: str
    lines: Sequence[str] = ()


@dataclass(frozen=True)
class Stage:
    box: FlowBox
    branches: Sequence[FlowBox] = ()
    """Who leaves before the next stage, or else the parts of the last."""


def _left_out(title: str, reasons: Counter[str]) -> list[FlowBox]:
    commonest = reasons.most_common(_MOST_REASONS)
    if others := reasons.total() - sum(count for _, count in commonest):
        commonest.append(("other reasons", others))
    lines = [f"{reason[:1].upper()}{reason[1:]}: {count:,}" for reason, count in commonest]
    return [FlowBox(f"{title}: {reasons.total():,}", lines)] if reasons else []


def _cases(title: str, cases: Sequence[Case], classes: Sequence[str]) -> FlowBox:
    counts = Counter(case.label for case in cases)
    return FlowBox(title, [size_of(cases), *(f"{name}: {counts[name]:,}" for name in classes)])


def stages(study: ScoredStudy) -> list[Stage]:
    listed, parts, classes = len(study.cases) + study.left_out.total(), study.partitions, study.classes
    found = [Stage(FlowBox("Listed for the study", [counted(listed, "lesion")]), _left_out("Excluded", study.left_out))]
    if at_import := study.left_out_at_import:
        box = FlowBox("Found at import", [counted(listed + at_import.total(), "case")])
        found.insert(0, Stage(box, _left_out("Left out at import", at_import)))
    included = _cases("Included", study.cases, classes)
    if study.run == "training":
        return [*found, Stage(included, [_cases(f"{name} set", own, classes) for name, own in parts.items()])]
    if study.trains:
        title = f"Tested in {len(parts)}-fold cross-validation"
        title = "Tested by each other site's model" if study.run == "domain_shift" else title
        return [
            *found,
            Stage(included),
            Stage(FlowBox(title, [f"{name}: {size_of(own)}" for name, own in parts.items()])),
        ]
    seen = [FlowBox("Set aside: seen in training", [size_of(parts[SEEN])])] if SEEN in parts else []
    return [*found, Stage(included, seen), Stage(_cases("Test set", parts.get(TEST, ()), classes))]


class _Drawing:
    """Its y runs downwards from 0 until `finished` knows the height."""

    def __init__(self) -> None:
        self.figure, self.top = new_figure(ONE_COLUMN, 1), float(_MARGIN)
        self.axes = self.figure.add_axes((0, 0, 1, 1))
        self.axes.set_axis_off()

    def box(self, box: FlowBox, left: float, width: float, fill: str) -> float:
        """Returns its bottom."""
        room = width - 2 * _PADDING
        lines = [(line, "bold") for line in wrapped(box.title, room / 1.15)]
        lines += [(line, "normal") for text in box.lines for line in wrapped(text, room)]
        height = len(lines) * LINE + 2 * _PADDING
        self.axes.add_patch(Rectangle((left, self.top), width, height, facecolor=fill, edgecolor="black", lw=0.6))
        for number, (line, weight) in enumerate(lines):
            self.axes.text(left + _PADDING, self.top + _PADDING + SMALL + number * LINE, line, weight=weight)
        bottom, self.top = self.top + height, self.top + height + _GAP
        return bottom

    def line(self, xs: Sequence[float], ys: Sequence[float], head: str = "") -> None:
        marks: dict = {"marker": head, "markevery": [-1], "markersize": 4, "markeredgewidth": 0}
        self.axes.add_line(Line2D(xs, ys, color="black", linewidth=0.6, **marks))

    def finished(self) -> Figure:
        height = self.top - _GAP + _MARGIN
        self.axes.set(xlim=(0, ONE_COLUMN), ylim=(height, 0))
        self.figure.set_figheight(height / 72)
        return self.figure


def write_flow(folder: Path, study: ScoredStudy) -> None:
    with journal_style():
        drawing, own = _Drawing(), stages(study)
        for stage in own:
            start = end = drawing.box(stage.box, _MARGIN, _MAIN_WIDTH, "#e8f1f8")
            for branch in stage.branches:
                top, fill = drawing.top, "#e8f1f8" if stage is own[-1] else "white"
                end = (top + drawing.box(branch, _SIDE_LEFT, ONE_COLUMN - _MARGIN - _SIDE_LEFT, fill)) / 2
                drawing.line([_STEM, _SIDE_LEFT - 2], [end, end], ">")
            if stage is not own[-1]:
                drawing.line([_STEM, _STEM], [start, drawing.top - 2], "v")
            elif stage.branches:
                drawing.line([_STEM, _STEM], [start, end])
        save(drawing.finished(), folder, "flow")
