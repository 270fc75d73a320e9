"""The files in `output_dir`."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from lesionkit.cohort.case import Case
from lesionkit.evaluation.robustness import mean_aucs, robustness_table
from lesionkit.evaluation.summary import headline_scores, summarize
from lesionkit.files import read_json, sha256, write_csv, write_json
from lesionkit.imaging.cache import Facts
from lesionkit.workflows.config import Config

logger = logging.getLogger(__name__)

PREDICTIONS, METRICS, SPLITS, REPORT, ROBUSTNESS = (
    "predictions.csv",
    "metrics.json",
    "splits.csv",
    "report.html",
    "robustness.csv",
)


def keep_earlier_results(folder: Path) -> None:
    """All run ids share `output_dir`, and an inference must not cost the user a study's predictions."""
    if (folder / METRICS).is_file() and (folder / PREDICTIONS).is_file():
        metrics = read_json(folder / METRICS)
        if metrics.get("predictions_sha256") == sha256(folder / PREDICTIONS):
            written = datetime.fromtimestamp((folder / METRICS).stat().st_mtime)
            kept = folder / "earlier" / f"{written:%Y%m%d-%H%M%S}-{metrics['run']}"
            kept.mkdir(parents=True, exist_ok=True)
            for name in (PREDICTIONS, METRICS, SPLITS, REPORT, ROBUSTNESS):
                if (folder / name).is_file() and not (kept / name).exists():
                    shutil.copy2(folder / name, kept / f".{name}")
                    (kept / f".{name}").replace(kept / name)
            logger.info("The results of the earlier %s are kept in %s.", metrics["run"], kept)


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
                "message": (problems or {}).get(case.case_id) or "; ".join(known.get("notes", ())),
                "patient_id": case.patient_id,
                "label": case.label,
                "fold": case.fold,
                "domain": case.domain,
                "crop_size": known.get("crop_size"),
            }
        )
    described = pd.DataFrame(rows).astype({"fold": "Int64", "crop_size": "Int64"}).dropna(axis=1, how="all")
    described = described.drop(columns=[name for name in predicted if name in described and name != "case_id"])
    table = described.merge(predicted, on="case_id", how="left")
    return table[[*predicted.columns, *described.columns[1:]]]


def write_scores(
    config: Config, run: str, table: pd.DataFrame, scored: pd.DataFrame, more: Mapping, perturbed: pd.DataFrame | None
) -> tuple[dict[str, Any], pd.DataFrame | None]:
    """Write `table`, and the scores of its `scored` rows. Returns the metrics, and the scores under perturbation."""
    folder, task = Path(config["output_dir"]), config["task"]
    metrics: dict[str, Any] = summarize(scored, task.score) | {"run": run, "classes": list(task.classes), **more}
    robustness = None if perturbed is None else robustness_table(scored, perturbed, task.classes)
    for stale in (REPORT, ROBUSTNESS):
        (folder / stale).unlink(missing_ok=True)
    if robustness is not None:
        metrics["robustness"] = mean_aucs(robustness)
        write_csv(folder / ROBUSTNESS, robustness)
    write_csv(folder / PREDICTIONS, table)
    write_json(folder / METRICS, metrics | {"predictions_sha256": sha256(folder / PREDICTIONS)})
    for warning in metrics["warnings"]:
        logger.warning("%s", warning)
    figures = ", ".join(f"{name} {value:.4g}" for name, value in headline_scores(metrics).items())
    logger.info("On %d case(s): %s. The results are in %s.", len(scored), figures, folder)
    return metrics, robustness


def write_report(config: Config, *findings: Any, **more: Any) -> None:
    """Takes the arguments of `Findings`. Plotting is imported only if a report is wanted."""
    if config["report"]:
        from lesionkit.report.findings import Findings

        path = Path(config["output_dir"]) / REPORT
        config["report_page"](Findings(*findings, **more)).write(path)
        logger.info("Report: %s", path)
