"""What the scores themselves give cause to warn of."""

from collections.abc import Mapping, Sequence
from typing import Any

from lesionkit.findings import warn
from lesionkit.learners.gradient.handlers import PATIENTS_TO_CHOOSE_BY
from lesionkit.spec.record import ModelRecord

_FEW_CASES = 10
_PLAIN_MODELS = {"baseline": "the plain baseline", "covariates": "the covariates alone"}


def warn_of_scores(metrics: Mapping[str, Any]) -> None:
    """Of a classifier's."""
    if few := [f"{name} ({own['cases']})" for name, own in metrics["per_class"].items() if own["cases"] < _FEW_CASES]:
        warn(f"There are few cases of {', '.join(few)}, so the scores are uncertain.")
    if (interval := metrics["intervals"]["auc"]) and interval[0] <= 0.5:
        warn("The AUC's interval reaches down to 0.5: these results do not show that the model beats chance.")
    for name, other in metrics.get("versus", {}).items():
        if other["difference"] <= 0:
            warn(f"The model's AUC is no higher than that of {_PLAIN_MODELS[name]}, which is {other['auc']:.3f}.")
    if (domain := metrics.get("domain_alone")) and domain["predicts_label"]:
        warn(
            f"The domain alone predicts the label (AUC {domain['auc']:.2f}), so the model may be recognising the site "
            "or scanner and not the lesion. Judge it by its scores within each domain."
        )
    for sequence, absence in metrics.get("absence_alone", {}).items():
        if absence["predicts_label"]:
            warn(
                f"The absence of {sequence} alone predicts the label (AUC {absence['auc']:.2f}), so the model may be "
                "recognising which scans were ordered, and not the lesion."
            )


def warn_of_training(records: Sequence[ModelRecord]) -> None:
    if any(record.training.diverged for record in records):
        warn("The model's training stopped early, because its loss was no longer a number. Try a lower learning_rate.")
    elif any(record.training.too_few_to_choose for record in records):
        warn(
            f"Validation had under {PATIENTS_TO_CHOOSE_BY} patients of a class, too few to choose an epoch by, "
            "so the last epoch's weights were kept."
        )
