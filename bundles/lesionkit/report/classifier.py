"""A classifier's report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from lesionkit.evaluation.outcomes import Outcomes
from lesionkit.learners.calibration import PATIENTS_FOR_TEMPERATURE
from lesionkit.networks.ensemble import members_of
from lesionkit.networks.fusion import image_network
from lesionkit.networks.offers import HasPositionTable
from lesionkit.report import charts, score_tables
from lesionkit.report.page import Page, PageTable, Picture, Section, number, with_spread
from lesionkit.report.score_tables import estimate
from lesionkit.report.sections import ReportContent, cohort_section, crop_strip, learning_section, settings_section

_MISTAKES = 9
_FEW_CASES = 10


def classifier_page(content: ReportContent) -> Page:
    metrics = content.metrics
    classes = metrics["classes"]
    outcomes = Outcomes.from_table(content.table, classes)
    which = f"are those of {classes[1]}" if len(classes) == 2 else "are means over the classes, each against the rest"
    method = (
        f"AUC, F1, sensitivity, specificity and precision {which}. "
        "Intervals are 95%, over patients, and leave out the chance in training itself."
    )
    curves = [
        Picture(charts.roc(outcomes, classes), "ROC", "A dot is the operating point."),
        Picture(charts.confusion(outcomes, classes), "Confusion matrix", "Shading is the share of the row."),
        Picture(charts.calibration(outcomes, classes), "Calibration", "Each dot stands for equally many cases."),
    ]
    sections = [
        Section("Scores", [method], [score_tables.overall_table(metrics)], curves),
        *_candidates(metrics),
        *_robustness(content),
        Section("By group", tables=score_tables.group_tables(metrics)),
        _decisions(content),
        cohort_section(content),
        *learning_section(
            content, {"train_loss": "Training loss", "val_loss": "Validation loss", "val_auc": "Validation AUC"}
        ),
        *_insides(content),
        _mistakes(content, outcomes),
        settings_section(content),
    ]
    return Page(content.title, *_answer(content), metrics["warnings"], sections)


def _answer(content: ReportContent) -> tuple[str, list[str]]:
    metrics = content.metrics
    cases = f"{metrics['cases']} cases of {metrics['patients']} patients"
    if spread := score_tables.over_models(metrics):
        answer = ", ".join(
            f"{name.upper()} {with_spread(spread[0][name], spread[1][name])}" for name in ("auc", "f1", "mcc")
        )
        models = "folds" if metrics["run"] == "cross_validation" else "source domains, each tested on the others"
        details = [
            f"Mean ± SD over {len(content.model.records)} {models}. "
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


def _robustness(content: ReportContent) -> list[Section]:
    if (table := content.robustness) is None:
        return []
    aucs = content.metrics["robustness"]
    rows = {"All": aucs["auc"]} | {name: aucs[f"auc_{name}"] for name in content.metrics["classes"] if len(aucs) > 3}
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


def _candidates(metrics: Mapping[str, Any]) -> list[Section]:
    if "candidates" not in metrics:
        return []
    text = [f"The plan: {metrics['auto']['plan']}"]
    if shares := metrics["auto"]["network_share"]:
        text.append(
            "Each fold chose on its own validation patients, and never on these scores. The network's share of the "
            f"answer, by fold: {', '.join(f'{share:.0%}' for share in shares.values())}."
        )
    rows = {**metrics["candidates"], "as chosen": metrics, "plain baseline": metrics["baseline"]}
    return [Section("Candidates", text, [score_tables.rows_table("Model", rows, ["auc", "f1", "mcc", "brier"], "")])]


def _decisions(content: ReportContent) -> Section:
    classes, rows = content.metrics["classes"], list[list[Any]]()
    for name, record in zip(content.member_names, content.model.records, strict=True):
        calibration = record.calibration
        fitted = calibration and calibration.temperature_fitted and number(calibration.temperature)
        temperature = fitted or ("not fitted" if calibration else "off")
        rows.append(
            [name, record.training.best.get("epoch", "last"), temperature, *map(number, record.operating_point)]
        )
    text = [
        "The prediction is the class whose probability, divided by its operating point, is largest.",
        "Calibration corrects for the class weights, and fits a temperature if each class has "
        f"{PATIENTS_FOR_TEMPERATURE} validation patients.",
    ]
    header = ["Model", "Epoch kept", "Temperature", *(f"Operating point: {name}" for name in classes)]
    if content.model.reads_features:
        text[1] = "Each model is calibrated by a cross-validation within its own training cases."
        header, *rows = [[row[0], *row[3:]] for row in (header, *rows)]
    if "disagreement" in content.metrics:
        spread = content.metrics["disagreement"]
        text.append(
            "The folds predict together. Their disagreement, the SD of their probabilities for the predicted class, "
            f"averages {number(spread['mean'])} and reaches {number(spread['max'])}."
        )
    return Section("Decisions", text, [PageTable(header, rows)])


def _insides(content: ReportContent) -> list[Section]:
    classes, facts, pictures = content.metrics["classes"], content.dataset.facts, []
    measured = [(case.label, extent) for case in content.dataset.data if (extent := facts[case.case_id]["extent_mm"])]
    if measured:
        thresholds = content.settings.get("size_thresholds", []) if "crop_size" in content.table else []
        extents = {name: [extent for label, extent in measured if label == name] for name in classes}
        pictures.append(
            Picture(
                charts.sizes(extents, thresholds),
                "Lesion sizes",
                "Dashed lines part the crop sizes." if thresholds else "",
            )
        )
    if content.embeddings is not None:
        labels = content.table.drop_duplicates("case_id").set_index("case_id")["label"]
        shown = content.embeddings[content.embeddings.index.isin(labels.index)]
        if len(shown) >= _FEW_CASES:
            own = (
                f"Of {content.member_names[0]} alone: each model has a space of its own."
                if len(content.member_names) > 1
                else ""
            )
            pictures.append(
                Picture(
                    charts.tsne(shown.to_numpy(), labels[shown.index].to_numpy(), classes),
                    "t-SNE of the embeddings",
                    own,
                )
            )
    network = image_network(members_of(content.model.first_member().network())[0])
    with torch.no_grad():
        table = network.position_table() if isinstance(network, HasPositionTable) else None
    if table is not None and table.any():
        pictures.append(
            Picture(charts.position_similarity(table.detach().numpy()), "Similarity of the position embeddings")
        )
    return [Section("Sizes and embeddings", pictures=pictures)] if pictures else []


def _mistakes(content: ReportContent, outcomes: Outcomes) -> Section:
    confidence = outcomes.probabilities[np.arange(len(outcomes.labels)), outcomes.predictions]
    wrong = content.table.assign(confidence=confidence)[outcomes.labels != outcomes.predictions]
    worst = wrong.nlargest(_MISTAKES, "confidence")
    pictures = [
        Picture(
            crop_strip(content.dataset, case),
            case.case_id,
            f"Labelled {row.label}, predicted {row.prediction} at {row.confidence:.2f}.",
        )
        for case, row in zip(content.cases(worst["case_id"]), worst.itertuples(), strict=True)
    ]
    shown = f" The middle slice of {', '.join(content.model.declaration.sequences).upper()}:" if pictures else ""
    return Section(
        "Most confident mistakes",
        [f"{len(wrong)} of {len(confidence)} predictions are wrong.{shown}"],
        pictures=pictures,
        names_cases=True,
    )
