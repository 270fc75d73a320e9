"""A classifier's result in words. The page, the log, the model card and `compare` all lead with these."""

from collections.abc import Mapping
from typing import Any

from lesionkit.report.page import number, with_spread

Scores = Mapping[str, Any]

COMPARATORS = {"baseline": "Plain baseline", "covariates": "Covariates alone"}
_READS = {"baseline": "The plain baseline gives", "covariates": "The covariates alone give"}
_MODELS = {"cross_validation": ("fold", "folds"), "domain_shift": ("train_domain", "domains' models")}


def headline(scores: Scores) -> str:
    """The AUC over all test cases together, as it alone has an interval."""
    if number(scores["auc"]) == "undefined":
        return "No AUC, as a class has no cases"
    return f"AUC {number(scores['auc'])}{_in_brackets(scores['intervals']['auc'])}"


def over_models(metrics: Scores) -> tuple[Scores, Scores] | None:
    """The mean and SD over a study's models, if the run had several."""
    prefix, _ = _MODELS.get(metrics.get("run", ""), ("", ""))
    return (metrics[f"{prefix}_mean"], metrics[f"{prefix}_sd"]) if f"{prefix}_mean" in metrics else None


def models_in_words(metrics: Scores) -> str:
    return _MODELS[metrics["run"]][1]


def models_mean(metrics: Scores) -> list[str]:
    if not (spread := over_models(metrics)):
        return []
    mean = with_spread(spread[0]["auc"], spread[1]["auc"])
    return [f"Scored one by one, the {models_in_words(metrics)} have a mean AUC of {mean}{' (SD)' * ('±' in mean)}."]


def beside_headline(metrics: Scores) -> list[str]:
    """One short line each: the models' mean, and the plain models to beat."""
    lines = models_mean(metrics)
    for name, entry in metrics.get("versus", {}).items():
        if number(entry["auc"]) != "undefined":
            lines.append(f"{_READS[name]} an AUC of {number(entry['auc'])}. {_lead(entry)}.")
    return lines


def _lead(entry: Scores) -> str:
    if not (difference := entry["difference"]):
        return "The model's is the same"
    p = "" if entry["p"] is None else f" (p {'< 0.001' if entry['p'] < 0.001 else '= ' + p_value(entry['p'])})"
    return f"The model's is {number(abs(difference))} {'higher' if difference > 0 else 'lower'}{p}"


def p_value(p: float | None) -> str:
    return "< 0.001" if p is not None and p < 0.001 else number(p)


def _in_brackets(interval: list[float] | None) -> str:
    return f" (95% interval {number(interval[0])} to {number(interval[1])})" if interval else ""
