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
from lesionkit.report.headline import beside_headline, headline
from lesionkit.report.page import Page, PageTable, Picture, Section, number
from lesionkit.report.performance import performance_sections
from lesionkit.report.sections import ReportContent, cohort_section, crop_strip, learning_section, settings_section

_MISTAKES = 9
_FEW_CASES = 10


def classifier_page(content: ReportContent) -> Page:
    metrics = content.metrics
    outcomes = Outcomes.from_table(content.table, metrics["classes"])
    sections = [
        *performance_sections(content, outcomes),
        *_candidates(metrics),
        *_robustness(content),
        _decisions(content),
        cohort_section(content),
        *learning_section(
            content, {"train_loss": "Training loss", "val_loss": "Validation loss", "val_auc": "Validation AUC"}
        ),
        *_insides(content),
        _mistakes(content, outcomes),
        settings_section(content),
    ]
    return Page(content.title, headline(metrics), _details(content), metrics["warnings"], sections)


def _details(content: ReportContent) -> list[str]:
    metrics = content.metrics
    cases = f"{content.table['case_id'].nunique()} cases of {metrics['patients']} patients"
    pooled = {
        "cross_validation": f"This pools {cases}. Each was predicted by the one fold that had not been trained on it.",
        "domain_shift": f"This pools {cases}. Each was predicted by every model that was trained on another domain.",
    }
    details = [pooled.get(metrics["run"], f"This is over {cases}."), *beside_headline(metrics)]
    if "robustness" in metrics:
        perturbed = [auc for kind, auc in metrics["robustness"]["auc"].items() if kind != "none"]
        details.append(f"With noise, blur or motion added to the scans, the AUC averages {number(np.mean(perturbed))}.")
    return details


def _robustness(content: ReportContent) -> list[Section]:
    if (table := content.robustness) is None:
        return []
    aucs = content.metrics["robustness"]
    rows = {"All": aucs["auc"]} | {name: aucs[f"auc_{name}"] for name in content.metrics["classes"] if len(aucs) > 3}
    pictures = [
        Picture(
            charts.auc_by_level(table, ["gaussian", "poisson", "salt_and_pepper"], "Level (%)"),
            "Noise",
            "For Gaussian and Poisson noise, the level is the noise's SD in the brightest voxels, as a percentage of "
            "the range of intensities. For salt and pepper, it is the percentage of voxels turned black or white.",
        ),
        Picture(
            charts.auc_by_level(table, ["blur"], "Variance (voxels²)"),
            "Blur",
            "Each slice is blurred, and more so to the right.",
        ),
    ]
    text = (
        "The test scans were damaged on purpose, and scored again. The less the AUC falls, the more robust the model "
        "is. Motion imitates a patient who moves twice during the scan, by up to 10° and 10 mm."
    )
    return [Section("Robustness", [text], [score_tables.perturbation_table(rows, "Class")], pictures)]


def _candidates(metrics: Mapping[str, Any]) -> list[Section]:
    if "candidates" not in metrics:
        return []
    text = [f"These are the models that auto tried. Its plan was to fit {metrics['auto']['plan']}"]
    if shares := metrics["auto"]["network_share"]:
        text.append(
            "Each fold chose how much weight to give the network by its own validation patients, and never by these "
            f"scores. Fold by fold, that weight was {', '.join(f'{share:.0%}' for share in shares.values())}."
        )
    rows = {**metrics["candidates"], "as chosen": metrics}
    return [Section("Candidates", text, [score_tables.rows_table("Model", rows, ["auc", "f1", "mcc", "brier"])])]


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
        (
            f"A model predicts {classes[1]} if that class's probability exceeds the operating point in this table."
            if len(classes) == 2
            else "A model divides each class's probability by that class's operating point, and predicts the largest."
        ),
        "Training gives rare classes more weight, and calibration takes that out of the probabilities again. If each "
        f"class has {PATIENTS_FOR_TEMPERATURE} validation patients, it also fits a temperature. A temperature above 1 "
        "makes the model less sure.",
    ]
    header = ["Model", "Epoch kept", "Temperature", *(f"Operating point: {name}" for name in classes)]
    if content.model.reads_features:
        text[1] = "Each model is calibrated by a cross-validation within its own training cases."
        header, *rows = [[row[0], *row[3:]] for row in (header, *rows)]
    if "disagreement" in content.metrics:
        spread = content.metrics["disagreement"]
        text.append(
            "The folds' models predict together, with their probabilities and operating points averaged. How far they "
            "disagree on a case is the SD of their probabilities for the predicted class. That is "
            f"{number(spread['mean'])} on average, and {number(spread['max'])} at most."
        )
    return Section("From probability to prediction", text, [PageTable(header, rows)])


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
                "The bars count the lesions of each size, by class."
                + (" From each dashed line on, a lesion gets a larger crop." if thresholds else ""),
            )
        )
    if content.embeddings is not None:
        labels = content.table.drop_duplicates("case_id").set_index("case_id")["label"]
        shown = content.embeddings[content.embeddings.index.isin(labels.index)]
        if len(shown) >= _FEW_CASES:
            own = (
                f" This shows {content.member_names[0]} alone, as each model has a map of its own."
                if len(content.member_names) > 1
                else ""
            )
            pictures.append(
                Picture(
                    charts.tsne(shown.to_numpy(), labels[shown.index].to_numpy(), classes),
                    "t-SNE of the embeddings",
                    f"Each dot is a case. Cases that look alike to the model lie close together.{own}",
                )
            )
    network = image_network(members_of(content.model.first_member().network())[0])
    with torch.no_grad():
        table = network.position_table() if isinstance(network, HasPositionTable) else None
    if table is not None and table.any():
        pictures.append(
            Picture(
                charts.position_similarity(table.detach().numpy()),
                "Similarity of the position embeddings",
                "The network tags each patch of the crop with its place. Yellow marks two places with similar tags.",
            )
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
            f"The label is {row.label}. The model gave {row.prediction} a probability of {row.confidence:.2f}.",
        )
        for case, row in zip(content.cases(worst["case_id"]), worst.itertuples(), strict=True)
    ]
    sequences = ", ".join(content.model.declaration.sequences).upper()
    shown = f" The model was surest of these. Each shows the middle slice of {sequences}." if pictures else ""
    return Section(
        "Most confident mistakes",
        [f"{len(wrong)} of {len(confidence)} predictions are wrong.{shown}"],
        pictures=pictures,
        names_cases=True,
    )
