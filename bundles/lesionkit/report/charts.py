"""The charts of a report, each as PNG bytes."""

import io
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import numpy as np
import pandas as pd
from lesionkit.evaluation.outcomes import Outcomes, scored_classes
from lesionkit.evaluation.scores import plain_auc
from lesionkit.report import curves
from lesionkit.spec.record import TrainingSummary
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import confusion_matrix

Arguments = ParamSpec("Arguments")

MOST_EMBEDDINGS = 800


def _text(name: object) -> str:
    """A user's words, which matplotlib must not take for mathematics."""
    return str(name).replace("$", r"\$")


def chart(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, bytes]:
    @wraps(draw)
    def png(*args: Arguments.args, **kwargs: Arguments.kwargs) -> bytes:
        figure = Figure(figsize=(4.3, 3.5), layout="constrained")
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_prop_cycle(color=curves.COLOURS)
        draw(axes, *args, **kwargs)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize=8.5, framealpha=0.85, edgecolor="none")
        stream = io.BytesIO()
        figure.savefig(stream, format="png", dpi=130)
        return stream.getvalue()

    return png


def _roc_line(axes: Axes, outcomes: Outcomes, number: int, name: str, **style: Any) -> Line2D | None:
    if not np.isfinite(auc := plain_auc(outcomes.labels, outcomes.probabilities, [number])):
        return None
    return curves.roc_line(axes, *outcomes.against_rest(number), label=f"{_text(name)}, AUC {auc:.3f}", **style)


@chart
def roc(axes: Axes, outcomes: Outcomes, classes: Sequence[str], others: Mapping[str, Outcomes]) -> None:
    """`others` are drawn only with two classes, where there is room."""
    curves.roc_frame(axes)
    for number in scored_classes(len(classes)):
        if line := _roc_line(axes, outcomes, number, "The model" if len(classes) == 2 else classes[number], zorder=3):
            positive, called = outcomes.labels == number, outcomes.predictions == number
            point = called[~positive].mean(), called[positive].mean()
            axes.plot(*point, "X", color=line.get_color(), markeredgecolor="white", markersize=11, zorder=4)
    for name, other in others.items() if len(classes) == 2 else ():
        _roc_line(axes, other, 1, name, linewidth=1)


@chart
def rocs(axes: Axes, entrants: Mapping[str, Outcomes], number: int) -> None:
    curves.roc_frame(axes)
    for name, outcomes in entrants.items():
        _roc_line(axes, outcomes, number, name)


@chart
def decision_curve(axes: Axes, outcomes: Outcomes, number: int, others: Mapping[str, Outcomes]) -> None:
    for name, own in {"The model": outcomes, **others}.items():
        curves.decision_line(axes, *own.against_rest(number), label=name, linewidth=1.5 if own is outcomes else 1)
    curves.decision_frame(axes, outcomes.labels == number)


@chart
def confusion(axes: Axes, outcomes: Outcomes, classes: Sequence[str]) -> None:
    counts = confusion_matrix(outcomes.labels, outcomes.predictions, labels=range(len(classes)))
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        axes.text(
            column, row, str(count), ha="center", va="center", color="white" if shares[row, column] > 0.6 else "black"
        )
    axes.set_xticks(range(len(classes)), map(_text, classes), fontsize=9)
    axes.set_yticks(range(len(classes)), map(_text, classes), fontsize=9, rotation=90, va="center")
    axes.set(xlabel="Prediction", ylabel="Label")


@chart
def calibration(axes: Axes, outcomes: Outcomes, classes: Sequence[str]) -> None:
    curves.calibration_frame(axes)
    for number in scored_classes(len(classes)):
        curves.calibration_points(axes, *outcomes.against_rest(number), label=_text(classes[number]))


@chart
def learning_curves(axes: Axes, trainings: Mapping[str, TrainingSummary], name: str, title: str) -> None:
    """One line a model, with a dot on the epoch that was kept."""
    for model, training in trainings.items():
        history = pd.DataFrame(training.history).dropna(subset=name)
        (line,) = axes.plot(
            history["epoch"], history[name], linewidth=1.2, label=_text(model) if len(trainings) > 1 else None
        )
        if (epoch := training.best.get("epoch")) and (value := training.best.get(name)) is not None:
            axes.plot(epoch, value, "o", color=line.get_color())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Epoch", ylabel=title)


@chart
def sizes(axes: Axes, extents: Mapping[str, Sequence[float]], thresholds: Sequence[float]) -> None:
    axes.hist(list(extents.values()), bins=20, stacked=True, label=list(map(_text, extents)))
    for threshold in thresholds:
        axes.axvline(threshold, color="black", linestyle="--", linewidth=1)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Longest side of the lesion (mm)", ylabel="Cases")


@chart
def tsne(axes: Axes, embeddings: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> None:
    from sklearn.manifold import TSNE

    chosen = np.random.default_rng(0).permutation(len(labels))[:MOST_EMBEDDINGS]
    points = TSNE(perplexity=min(30, (len(chosen) - 1) / 3), init="random", random_state=0).fit_transform(
        embeddings[chosen]
    )
    for name in classes:
        own = points[labels[chosen] == name]
        axes.scatter(own[:, 0], own[:, 1], s=14, label=_text(name))
    axes.set(xticks=[], yticks=[])


@chart
def position_similarity(axes: Axes, table: np.ndarray) -> None:
    unit = table / np.linalg.norm(table, axis=1, keepdims=True).clip(1e-9)
    axes.figure.colorbar(axes.imshow(unit @ unit.T, cmap="viridis"), label="Cosine similarity")
    axes.set(xlabel="Position", ylabel="Position")


@chart
def code_use(axes: Axes, counts: np.ndarray) -> None:
    axes.bar(np.arange(len(counts)) + 1, 100 * np.sort(counts)[::-1] / counts.sum(), width=1)
    axes.axhline(100 / len(counts), color="black", linestyle="--", linewidth=1, label="Even use")
    axes.set(xlabel="Code, by rank", ylabel="Share of positions (%)")


@chart
def auc_by_level(axes: Axes, table: pd.DataFrame, kinds: Sequence[str], unit: str) -> None:
    clean = table["auc"].iloc[0]
    for kind in kinds:
        rows = table[table["perturbation"] == kind]
        axes.plot([0, *rows["level"]], [clean, *rows["auc"]], "o-", label=kind.replace("_", " "), markersize=4)
    axes.set(xlabel=unit, ylabel="AUC", ylim=(np.nanmin([0.5, table["auc"].min()]) - 0.02, 1.02))
