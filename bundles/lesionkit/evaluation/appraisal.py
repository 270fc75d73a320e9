"""What reviewers ask of a classifier beyond its scores: calibration, a fixed specificity, and plain models to beat."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
from lesionkit.evaluation.intervals import patient_numbers
from lesionkit.evaluation.outcomes import Outcomes, scored_classes
from lesionkit.evaluation.reliability import calibration_line
from lesionkit.evaluation.summary import summarize
from lesionkit.evaluation.thresholds import at_specificity
from lesionkit.evaluation.versus import versus
from lesionkit.models import TrainedModel


def with_probability_scores(
    scores: Mapping[str, Any], table: pd.DataFrame, models: Sequence[TrainedModel], target_specificity: float
) -> dict[str, Any]:
    """`calibration` and `at_specificity` go at the top with two classes, and else under each class.

    `models` are those that the table's column `model` names.
    """
    classes = models[0].classes
    outcomes, owners = Outcomes.from_table(table, classes), patient_numbers(table["patient_id"].tolist())
    stored = {model.name: thresholds for model in models if (thresholds := model.thresholds)}
    found = {}
    for number in scored_classes(len(classes)):
        own = {"calibration": calibration_line(*outcomes.against_rest(number), owners)}
        if all(model.name in stored for model in models):
            own["at_specificity"] = at_specificity(table, classes, number, target_specificity, stored)
        found[classes[number]] = own
    if len(classes) == 2:
        return {**scores, **found[classes[1]]}
    return {**scores, "per_class": {name: own | found[name] for name, own in scores["per_class"].items()}}


def against(
    table: pd.DataFrame,
    comparators: Mapping[str, pd.DataFrame],
    classes: Sequence[str],
    score: Callable[[pd.DataFrame], dict[str, Any]],
) -> dict[str, Any]:
    """Each comparator's scores under its name, and the paired comparisons under `versus`."""
    entries = {name: summarize(other, score) for name, other in comparators.items()}
    paired = {name: versus(table, other, classes) for name, other in comparators.items()}
    return entries | ({"versus": paired} if paired else {})
