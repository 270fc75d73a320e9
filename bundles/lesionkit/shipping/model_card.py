"""A packed bundle's README, which describes the model that was trained. It names no case, patient or site."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from lesionkit.errors import in_words
from lesionkit.evaluation.summary import headline_scores
from lesionkit.models import TrainedModel
from lesionkit.report.headline import beside_headline, headline
from lesionkit.shipping.description import ModelInput, covariate_in_words
from lesionkit.spec.declaration import Declaration


def published_scores(metrics: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """Those entries of metrics.json that the card shows. A warning's first line is the part that names nobody."""
    return metrics and {  # type: ignore[return-value]
        **{
            name: metrics[name]
            for name in ("run", "cases", "intervals", "versus", "mse", "codes_used", "perplexity")
            if name in metrics
        },
        **{name: metrics[name] for name in metrics.get("intervals", ())},
        **{name: {"auc": own["auc"]} for name in ("fold_mean", "fold_sd") if "auc" in (own := metrics.get(name, {}))},
        "baseline": {"auc": metrics.get("baseline", {}).get("auc")},
        "warnings": [warning.partition("\n")[0] for warning in metrics["warnings"]],
    }


def model_card(readme: str, description: str, model: TrainedModel, flip_averaging: bool) -> str:
    """`readme` with its opening, Data and Performance written anew. `model` is the packed one."""
    bodies = {
        r"# [^\n]*": [description],
        "## Data": _data_lines(model),
        "## Performance": [*_training_lines(model), *_score_lines(model, flip_averaging)],
    }
    for heading, paragraphs in bodies.items():
        body = "".join(f"{paragraph}\n\n" for paragraph in paragraphs).replace("\\", "\\\\")
        readme = re.sub(rf"(?ms)^({heading})\n.*?(?=^## )", rf"\1\n\n{body}", readme, count=1)
    return readme


def _data_lines(model: TrainedModel) -> list[str]:
    takes, declaration = ModelInput.of(model), model.declaration
    columns = ", ".join(f"`{name}`" for name in ("case_id", *takes.sequences, *declaration.covariate_names))
    labels = f" Training and scoring also need `label`: {in_words(model.classes, 'or')}." if model.classes else ""
    gives = "one logit a class, in that order" if model.classes else "their reconstruction"
    return [
        f"A manifest (CSV, TSV or xlsx) with one row a lesion, and the columns {columns} and {takes.lesion_columns}."
        f"{labels} Add `patient_id` if a patient has several rows. Paths start at the manifest's folder, and may be "
        "NIfTI, MHA, NRRD or DICOM.",
        f"The network takes {takes.crop}, with the channel(s) {in_words(takes.sequences)}. It returns {gives}.",
        *_input_notes(declaration),
    ]


def _input_notes(declaration: Declaration) -> Iterator[str]:
    if declaration.skull is not None:
        yield (
            "It was trained on scans with the skull, so give it such scans."
            if declaration.skull
            else "It was trained without the skull. Preprocessing removes that, with the package deepbet."
        )
    if optional := declaration.optional_sequences:
        yield f"{in_words(optional)} may be blank in a row, and that channel of the crop is then empty."
    for name, (low, high) in declaration.fixed_ranges.items():
        yield f"{name} is scaled from {low:g} to {high:g}, so it must be in the unit of the training scans."
    if declaration.covariates:
        codes = "; ".join(map(covariate_in_words, declaration.covariates))
        yield f"Its second input, `covariates`, has a row for each case, with NaN for a blank. {codes}."


def _training_lines(model: TrainedModel) -> list[str]:
    training, members = model.record.training, len(model.record.network.get("members", [None]))
    length = f" for {training.epochs} epochs" if training.epochs else ""
    which = f"These weights are an ensemble of {members} folds. The first" if members > 1 else "This model"
    validation = f", with {training.cases['val']} more for validation" if training.cases["val"] else ""
    lines = [
        f"{which} has {training.parameters:,} trainable parameters, and was trained{length} "
        f"on {training.cases['train']} cases{validation}. "
        f"The device was {training.device}, in {training.precision}. `configs/train.json` holds its settings."
    ]
    if model.reads_features and (model.record.network.get("members") or [model.record.network])[0]["encoder"]:
        encoder = model.record.settings.get("encoder", "one from a folder")
        lines.append(f"The weights include a frozen pretrained encoder ({encoder}), under its own licence.")
    if training.diverged:
        lines.append("**Its training stopped early, because the loss became NaN.**")
    if model.classes:
        point = ", ".join(f"{c} {value:.3f}" for c, value in zip(model.classes, model.operating_point, strict=True))
        lines.append(
            f"{_calibration(model)} To predict, each class's probability is divided by its operating point "
            f"({point}), and the largest wins."
        )
    return lines


def _calibration(model: TrainedModel) -> str:
    if not (calibration := model.record.calibration):
        return "Probabilities are not calibrated."
    if calibration.temperature_fitted:
        how = "by cross-validation within the training" if model.reads_features else "on the validation"
        return f"Probabilities are calibrated {how} cases."
    return "Probabilities are not calibrated, as validation had too few patients. Only the class weights were undone."


def _score_lines(model: TrainedModel, flip_averaging: bool) -> list[str]:
    metrics = model.scores() or {"cases": 0, "warnings": []}
    warnings = [f"**{warning}**" for warning in metrics["warnings"]]
    if not metrics["cases"]:
        return ["These weights were not scored on a test split.", *warnings]
    pooled = metrics["run"] == "cross_validation"
    how = (
        "cases, pooled. Each was predicted by the one fold that had not seen it, and not by the ensemble"
        if pooled
        else "test cases"
    )
    rows = ["| Score | Value | 95% interval |", "|---|---|---|"]
    for name, value in headline_scores(metrics).items():
        interval = metrics.get("intervals", {}).get(name)
        rows.append(f"| {name} | {value:.4g} | {'{:.3f} to {:.3f}'.format(*interval) if interval else ''} |")
    lines = [f"The scores are over {metrics['cases']} {how}.", "\n".join(rows)]
    if model.classes:
        lines.insert(0, " ".join([f"**{headline(metrics)}.**", *beside_headline(metrics)]))
    if (baseline := metrics["baseline"]["auc"]) is not None:
        own = "" if "versus" in metrics else f" Its AUC on these cases is {baseline:.3f}."
        lines.append(f"The plain baseline is a logistic regression on the lesion's size and mean intensities.{own}")
    if flip_averaging != model.record.settings.get("flip_averaging", False):
        lines.append(f"Flip averaging is {'on' if flip_averaging else 'off'} here, unlike in the run that was scored.")
    return lines + warnings
