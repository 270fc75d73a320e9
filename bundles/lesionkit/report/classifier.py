"""A classifier's report."""

import numpy as np
import torch

from lesionkit.evaluation.calibration import PATIENTS_FOR_TEMPERATURE
from lesionkit.evaluation.scores import RESAMPLES, Outcomes
from lesionkit.networks.ensemble import Ensemble
from lesionkit.report import charts, score_tables
from lesionkit.report.findings import Findings, cohort_section, crop_strip, learning_section, settings_section
from lesionkit.report.page import Page, Picture, Section, Table, number, with_spread
from lesionkit.report.score_tables import estimate

_MISTAKES = 9
_FEW_CASES = 10


def classifier_page(findings: Findings) -> Page:
    metrics = findings.metrics
    classes = metrics["classes"]
    outcomes = Outcomes.from_table(findings.table, classes)
    which = f"are those of {classes[1]}" if len(classes) == 2 else "are means over the classes, each against the rest"
    method = (
        f"AUC, F1, sensitivity, specificity and precision {which}. "
        f"Intervals are 95%, from {RESAMPLES:,} resamples of patients, and leave out the chance in training itself."
    )
    curves = [
        Picture(charts.roc(outcomes, classes), "ROC", "A dot is the operating point."),
        Picture(charts.confusion(outcomes, classes), "Confusion matrix", "Shading is the share of the row."),
        Picture(charts.calibration(outcomes, classes), "Calibration", "Each dot stands for equally many cases."),
    ]
    sections = [
        Section("Scores", [method], [score_tables.overall_table(metrics)], curves),
        *_robustness(findings),
        Section("By group", tables=score_tables.group_tables(metrics)),
        _decisions(findings),
        cohort_section(findings),
        *learning_section(
            findings, {"train_loss": "Training loss", "val_loss": "Validation loss", "val_auc": "Validation AUC"}
        ),
        *_insides(findings),
        _mistakes(findings, outcomes),
        settings_section(findings),
    ]
    return Page(findings.title, *_answer(findings), [*metrics["warnings"], *_cautions(findings)], sections)


def _answer(findings: Findings) -> tuple[str, list[str]]:
    metrics = findings.metrics
    cases = f"{metrics['cases']} cases of {metrics['patients']} patients"
    if spread := score_tables.over_models(metrics):
        answer = ", ".join(
            f"{name.upper()} {with_spread(spread[0][name], spread[1][name])}" for name in ("auc", "f1", "mcc")
        )
        models = "folds" if metrics["run"] == "cross_validation" else "source domains, each tested on the others"
        details = [
            f"Mean ± SD over {len(findings.model.records)} {models}. "
            f"Pooled over {cases}, the AUC is {estimate(metrics, 'auc')}."
        ]
    else:
        answer = f"AUC {estimate(metrics, 'auc')}, F1 {number(metrics['f1'])}, MCC {number(metrics['mcc'])}"
        details = [f"On {cases}, with the AUC's 95% interval."]
    if "baseline" in metrics:
        details.append(
            "The baseline, logistic regression on lesion size and mean intensities with the same splits, "
            f"has an AUC of {estimate(metrics['baseline'], 'auc')}."
        )
    if "robustness" in metrics:
        perturbed = [auc for kind, auc in metrics["robustness"]["auc"].items() if kind != "none"]
        details.append(f"Under the five perturbations, the AUC averages {number(np.mean(perturbed))}.")
    return answer, details


def _cautions(findings: Findings) -> list[str]:
    metrics, cautions = findings.metrics, []
    if few := [f"{name} ({own['cases']})" for name, own in metrics["per_class"].items() if own["cases"] < _FEW_CASES]:
        cautions.append(f"There are few cases of {', '.join(few)}, so the scores and their intervals are unreliable.")
    if (interval := metrics["intervals"]["auc"]) and interval[0] <= 0.5:
        cautions.append(
            "The AUC's interval reaches down to 0.5: these results do not show that the model beats chance."
        )
    if "baseline" in metrics and metrics["baseline"]["auc"] >= metrics["auc"]:
        cautions.append("The network's AUC is no higher than the baseline's.")
    return cautions


def _robustness(findings: Findings) -> list[Section]:
    if (table := findings.robustness) is None:
        return []
    aucs = findings.metrics["robustness"]
    rows = {"All": aucs["auc"]} | {name: aucs[f"auc_{name}"] for name in findings.metrics["classes"] if len(aucs) > 3}
    pictures = [
        Picture(
            charts.auc_by_level(table, ["gaussian", "poisson", "salt_and_pepper"], "Level (%)"),
            "Noise",
            "The level is the SD, of the full range and at full intensity, or the share of voxels replaced.",
        ),
        Picture(charts.auc_by_level(table, ["blur"], "Variance (voxels²)"), "Blur", "A 7×7 Gaussian in the plane."),
    ]
    motion = "Motion is two movements in the plane, of up to 10° and 10 mm, while k-space is filled."
    return [Section("Robustness", [motion], [score_tables.perturbation_table(rows, "Class")], pictures)]


def _decisions(findings: Findings) -> Section:
    classes, rows = findings.metrics["classes"], []
    for name, record in zip(findings.member_names, findings.model.records, strict=True):
        calibration = record["calibration"]
        temperature = (
            "off"
            if not calibration
            else number(calibration["temperature"])
            if calibration["temperature_fitted"]
            else "not fitted"
        )
        rows.append(
            [
                name,
                record["training"]["best"].get("epoch", "last"),
                temperature,
                *map(number, record["operating_point"]),
            ]
        )
    text = [
        "The prediction is the class whose probability, divided by its operating point, is largest. "
        "Calibration corrects for the class weights, and fits a temperature if each class has "
        f"{PATIENTS_FOR_TEMPERATURE} validation patients."
    ]
    if "disagreement" in findings.metrics:
        spread = findings.metrics["disagreement"]
        text.append(
            "The folds predict together. Their disagreement, the SD of their probabilities for the predicted class, "
            f"averages {number(spread['mean'])} and reaches {number(spread['max'])}."
        )
    header = ["Model", "Epoch kept", "Temperature", *(f"Operating point: {name}" for name in classes)]
    return Section("Decisions", text, [Table(header, rows)])


def _insides(findings: Findings) -> list[Section]:
    classes, facts, pictures = findings.metrics["classes"], findings.dataset.facts, []
    measured = [(case.label, extent) for case in findings.dataset.data if (extent := facts[case.case_id]["extent_mm"])]
    if measured:
        thresholds = findings.settings.get("size_thresholds", [])
        extents = {name: [extent for label, extent in measured if label == name] for name in classes}
        pictures.append(
            Picture(
                charts.sizes(extents, thresholds),
                "Lesion sizes",
                "Dashed lines part the crop sizes." if thresholds else "",
            )
        )
    if findings.embeddings is not None:
        labels = findings.table.drop_duplicates("case_id").set_index("case_id")["label"]
        shown = findings.embeddings[findings.embeddings.index.isin(labels.index)]
        if len(shown) >= _FEW_CASES:
            own = (
                f"Of {findings.member_names[0]} alone: each model has a space of its own."
                if len(findings.member_names) > 1
                else ""
            )
            pictures.append(
                Picture(
                    charts.tsne(shown.to_numpy(), labels[shown.index].to_numpy(), classes),
                    "t-SNE of the embeddings",
                    own,
                )
            )
    network = findings.model.first_member().network()
    network = network.members[0] if isinstance(network, Ensemble) else network
    with torch.no_grad():
        table = network.position_table() if hasattr(network, "position_table") else None  # type: ignore[operator]
    if table is not None and table.any():
        pictures.append(
            Picture(charts.position_similarity(table.detach().numpy()), "Similarity of the position embeddings")
        )
    return [Section("Sizes and embeddings", pictures=pictures)] if pictures else []


def _mistakes(findings: Findings, outcomes: Outcomes) -> Section:
    confidence = outcomes.probabilities[np.arange(len(outcomes.labels)), outcomes.predictions]
    wrong = findings.table.assign(confidence=confidence)[outcomes.labels != outcomes.predictions]
    worst = wrong.nlargest(_MISTAKES, "confidence")
    pictures = [
        Picture(
            crop_strip(findings.dataset, case),
            case.case_id,
            f"Labelled {row.label}, predicted {row.prediction} at {row.confidence:.2f}.",
        )
        for case, row in zip(findings.cases(worst["case_id"]), worst.itertuples(), strict=True)
    ]
    shown = f" The middle slice of {', '.join(findings.settings['sequences']).upper()}:" if pictures else ""
    return Section(
        "Most confident mistakes",
        [f"{len(wrong)} of {len(confidence)} predictions are wrong.{shown}"],
        pictures=pictures,
    )
