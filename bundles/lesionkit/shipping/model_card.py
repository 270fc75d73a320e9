"""The Performance section of a packed bundle's README. It names no case, patient or site."""

import re
from collections.abc import Mapping
from typing import Any

from lesionkit.evaluation.summary import headline_scores
from lesionkit.models import TrainedModel


def with_performance(readme: str, model: TrainedModel, metrics: Mapping[str, Any], flip_averaging: bool) -> str:
    training, settings, members = model.record["training"], model.record["settings"], len(model.records)
    which = f"These weights are an ensemble of {members} folds. The first" if members > 1 else "This model"
    lines = [
        f"{which} has {training['parameters']:,} trainable parameters, and was trained for {settings['epochs']} epochs "
        f"on {training['cases']['train']} cases, with {training['cases']['val']} more for validation. "
        f"The device was {training['device']}, in {training['precision']}. `configs/train.json` holds its settings.",
        "",
    ]
    if model.classes:
        point = ", ".join(
            f"{name} {value:.3f}" for name, value in zip(model.classes, model.operating_point, strict=True)
        )
        calibrated = "calibrated" if model.record["calibration"] else "not calibrated"
        lines += [f"Probabilities are {calibrated}. The prediction is the largest probability divided by: {point}.", ""]
    lines += _score_lines(metrics) if metrics else ["It was not scored on a test split."]
    if flip_averaging != settings.get("flip_averaging", False):
        lines += ["", f"Flip averaging is {'on' if flip_averaging else 'off'} here, unlike in the run that was scored."]
    section = "## Performance\n\n" + "\n".join(lines) + "\n\n"
    return re.sub(r"(?ms)^## Performance\n.*?(?=^## )", lambda _: section, readme)


def _score_lines(metrics: Mapping[str, Any]) -> list[str]:
    pooled = metrics["run"] == "cross_validation"
    how = "out-of-fold cases, pooled, each predicted by one fold and not by the ensemble" if pooled else "test cases"
    lines = [f"Scores on {metrics['cases']} {how}:", "", "| Score | Value | 95% interval |", "|---|---|---|"]
    for name, value in headline_scores(metrics).items():
        interval = metrics.get("intervals", {}).get(name)
        lines.append(f"| {name} | {value:.4g} | {'{:.3f} to {:.3f}'.format(*interval) if interval else ''} |")
    if (baseline := metrics.get("baseline", {}).get("auc")) is not None:
        lines += ["", f"Logistic regression on lesion size and mean intensities has an AUC of {baseline:.3f} on them."]
    return lines + [f"\n**{warning}**" for warning in metrics["warnings"]]
