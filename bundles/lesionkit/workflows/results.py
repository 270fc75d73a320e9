"""The files in `output_dir`."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from lesionkit import findings, paper
from lesionkit.cohort.case import Case
from lesionkit.cohort.exclusions import import_stage, reason_in_full
from lesionkit.cohort.groups import grouped
from lesionkit.errors import listing
from lesionkit.evaluation.appraisal import against, with_probability_scores
from lesionkit.evaluation.baseline import BASELINE, COVARIATES
from lesionkit.evaluation.cautions import warn_of_scores
from lesionkit.evaluation.robustness import mean_aucs, robustness_table
from lesionkit.evaluation.summary import headline_scores, summarize
from lesionkit.files import sha256, write_csv, write_json
from lesionkit.imaging.facts import Facts, message
from lesionkit.models import TrainedModel
from lesionkit.report.headline import beside_headline, headline
from lesionkit.result_sets import ResultSet
from lesionkit.workflows.inputs import input_files
from lesionkit.workflows.job import Job

logger = logging.getLogger(__name__)

PREDICTIONS, METRICS, EXCLUDED = "predictions.csv", "metrics.json", "excluded.csv"
SPLITS, ROBUSTNESS = "splits.csv", "robustness.csv"
COMPARATORS = {name: f"{name}_{PREDICTIONS}" for name in (BASELINE, COVARIATES)}
REPORT, REPORT_TO_SHARE = "report.html", "report_to_share.html"
SCORED = (*COMPARATORS.values(), ROBUSTNESS, EXCLUDED, paper.FOLDER, REPORT, REPORT_TO_SHARE, PREDICTIONS, METRICS)
OF_TRAINING = (SPLITS, *SCORED)


def result_files(job: Job, cases: Sequence[Case], names: Sequence[str]) -> ResultSet:
    """Training, inference and scoring all write predictions, so each takes the place of the others."""
    return ResultSet(job.settings.output_dir, "results", names, input_files(job, cases), OF_TRAINING)


def require_accounted_for(cases: Sequence[Case], *lists: Collection[str]) -> None:
    """Every row of the manifest is in just one of `lists`."""
    listed = [set(one) for one in lists]
    if lost := [case.case_id for case in cases if sum(case.case_id in one for one in listed) != 1]:
        raise RuntimeError(f"lesionkit has lost track of {len(lost)} case(s). Please report this:{listing(lost)}")


def exclusions(job: Job, cases: Sequence[Case], excluded: Mapping[str, str]) -> dict[str, Any]:
    """The entries of metrics.json for the `excluded` among `cases`, and for what never reached the manifest."""
    at_import = import_stage(job.settings.manifest, cases)
    return {"excluded": excluded} | ({"import": at_import} if at_import else {})


def write_excluded(folder: Path, metrics: Mapping[str, Any]) -> None:
    rows = [(one["case_id"], reason_in_full(one), "import") for one in metrics.get("import", {}).get("excluded", ())]
    rows += [(case_id, message, "study") for case_id, message in metrics["excluded"].items()]
    write_csv(folder / EXCLUDED, pd.DataFrame(rows, columns=["case_id", "message", "stage"]))


def with_case_columns(
    predicted: pd.DataFrame,
    cases: Sequence[Case],
    facts: Mapping[str, Facts],
    problems: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """A row for each of `cases`, in their order, with what the manifest says of it and any message."""
    rows = []
    for case in cases:
        known = facts.get(case.case_id, {})
        rows.append(
            {
                "case_id": case.case_id,
                "message": (problems or {}).get(case.case_id) or message(known),
                "patient_id": case.patient_id,
                "label": case.label,
                "fold": case.fold,
                "domain": case.domain,
                "crop_size": known.get("crop_size"),
                "mask_origin": case.mask_origin,
            }
        )
    described = pd.DataFrame(rows).astype({"fold": "Int64", "crop_size": "Int64"}).dropna(axis=1, how="all")
    described = described.drop(columns=[name for name in predicted if name in described and name != "case_id"])
    table = described.merge(predicted, on="case_id", how="left")
    return table[[*predicted.columns, *described.columns[1:]]]


def scores_of(
    job: Job,
    cases: Sequence[Case],
    scored: pd.DataFrame,
    perturbed: pd.DataFrame | None,
    models: Sequence[TrainedModel],
    comparators: Mapping[str, pd.DataFrame],
) -> tuple[dict[str, Any], pd.DataFrame | None]:
    """The scores of these rows, which `models` predicted, and their table of scores under perturbation."""
    ids = set(scored["case_id"])
    scores = summarize(scored, job.task.score, grouped([c for c in cases if c.case_id in ids], job.settings.groups))
    if classes := job.declaration.classes:
        scores = with_probability_scores(scores, scored, models, job.settings.target_specificity)
        scores |= against(scored, comparators, classes, job.task.score)
    if per_patient := job.task.score_patients(scored):
        scores["per_patient"] = per_patient
    if perturbed is None:
        return scores, None
    robustness = robustness_table(scored, perturbed, job.declaration.classes)
    return scores | {"robustness": mean_aucs(robustness)}, robustness


def write_scores(
    job: Job, folder: Path, metrics: Mapping[str, Any], table: pd.DataFrame, robustness: pd.DataFrame | None
) -> dict[str, Any]:
    """Returns `metrics` with the classes and all the run's warnings, as they were written."""
    if job.declaration.classes and metrics["cases"]:
        warn_of_scores(metrics)
    if robustness is not None:
        write_csv(folder / ROBUSTNESS, robustness)
    write_csv(folder / PREDICTIONS, table)
    write_excluded(folder, metrics)
    complete = {
        **metrics,
        "classes": list(job.declaration.classes),
        "warnings": [finding.text() for finding in findings.so_far()],
        "predictions_sha256": sha256(folder / PREDICTIONS),
    }
    write_json(folder / METRICS, complete)
    return complete


def write_comparators(folder: Path, comparators: Mapping[str, pd.DataFrame]) -> None:
    for name, table in comparators.items():
        write_csv(folder / COMPARATORS[name], table)


def write_report(job: Job, folder: Path, *content: Any, **more: Any) -> None:
    """Takes the arguments of `ReportContent`. Plotting is imported only if a report is wanted."""
    if job.settings.report:
        from lesionkit.paper.folder import write_paper
        from lesionkit.paper.study import ScoredStudy
        from lesionkit.report.sections import ReportContent, report

        made_from = replace(ReportContent(*content, **more), groups=job.settings.groups)
        page = report(job.report_page, made_from)
        replace(page, links=[("A copy without cases, to share", REPORT_TO_SHARE)]).write(folder / REPORT)
        page.without_cases().write(folder / REPORT_TO_SHARE)
        if job.declaration.classes:
            write_paper(folder, ScoredStudy(made_from, job.settings, [one.summary for one in findings.so_far()]))


def log_scores(folder: Path, metrics: Mapping[str, Any]) -> None:
    if not metrics["cases"]:
        lines = ["There is no test score."]
    elif "auc" in metrics:
        lines = [f"{headline(metrics)}, on {metrics['cases']} case(s).", *beside_headline(metrics)]
    else:
        figures = ", ".join(f"{name} {value:.4g}" for name, value in headline_scores(metrics).items())
        lines = [f"On {metrics['cases']} case(s): {figures}."]
    for line in (*lines, f"The results are in {folder}."):
        logger.info("%s", line)


def log_results(job: Job, metrics: Mapping[str, Any]) -> None:
    log_scores(job.settings.output_dir, metrics)
    if job.settings.report:
        logger.info("Report: %s", job.settings.output_dir / REPORT)
