"""The results of a training, a cross-validation or a domain shift, gathered from its fits."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lesionkit.evaluation.baseline import baseline_predictions, domain_as_predictor
from lesionkit.evaluation.summary import summarize
from lesionkit.files import write_csv, write_json
from lesionkit.models import TrainedModel
from lesionkit.workflows import results
from lesionkit.workflows.cohort import Cohort
from lesionkit.workflows.config import Config
from lesionkit.workflows.fitting import Fit


def write_study(config: Config, run: str, cohort: Cohort, fits: Sequence[Fit]) -> None:
    folder, task = Path(config["output_dir"]), config["task"]
    models = [fit.model() for fit in fits]
    column = "train_domain" if run == "domain_shift" else "fold"
    results.keep_earlier_results(folder)
    splits = pd.concat([fit.splits_table() for fit in fits], ignore_index=True)
    write_csv(folder / results.SPLITS, splits)
    write_csv(folder / "excluded.csv", pd.DataFrame(list(cohort.excluded.items()), columns=["case_id", "message"]))
    stored = Path(config["model_dir"]) / f"{run}_metrics.json"
    if not fits[0].cases("test"):
        stored.unlink(missing_ok=True)  # Those were the scores of the model that this one replaces.
        return
    predictions = [fit.predictions() for fit in fits]
    tested = pd.concat(
        [one.table.assign(**{column: fit.split.fold}) for one, fit in zip(predictions, fits, strict=True)]
    )
    ids = set(tested["case_id"])
    table = results.with_case_columns(
        tested, [case for case in cohort.cases if case.case_id in ids], cohort.dataset.facts
    )
    records = [model.record for model in models]
    more: dict[str, Any] = {
        "bundle": config["bundle_name"],
        "training_seconds": sum(record["training"]["seconds"] for record in records),
        "parameters": records[0]["training"]["parameters"],
        "excluded": dict(cohort.excluded),
        "warnings": [],
    }
    if not all(record["training"]["sources_checked_for_leaks"] for record in records):
        more["warnings"].append("It builds on a packed model, so we cannot tell whether that saw the test patients.")
    if task.classes:
        more |= _classifier_entries(config, cohort, fits, column, more["warnings"])
        more["operating_points"] = {
            str(fit.split.fold): r["operating_point"] for fit, r in zip(fits, records, strict=True)
        }
    perturbed = pd.concat(fit.perturbed_predictions() for fit in fits) if config.raw.get("test_robustness") else None
    metrics, robustness = results.write_scores(config, run, table, table, more, perturbed)
    write_json(stored, metrics)
    model = TrainedModel([fit.folder for fit in fits], records)
    results.write_report(config, metrics, table, cohort.dataset, model, predictions[0].embeddings, splits, robustness)


def _classifier_entries(config: Config, cohort: Cohort, fits: Sequence[Fit], column: str, warnings: list[str]) -> dict:
    task, facts = config["task"], cohort.dataset.facts
    baseline = pd.concat(
        baseline_predictions(fit.cases("train"), fit.cases("test"), facts, task.classes).assign(
            **{column: fit.split.fold}
        )
        for fit in fits
    )
    write_csv(Path(config["output_dir"]) / "baseline_predictions.csv", baseline)
    return {"baseline": summarize(baseline, task.score), **domain_entry(cohort, task.classes, warnings)}


def domain_entry(cohort: Cohort, classes: Sequence[str], warnings: list[str]) -> dict:
    domain = domain_as_predictor(cohort.cases, classes)
    if domain and domain["predicts_label"]:
        warnings.append(
            f"The domain alone predicts the label (AUC {domain['auc']:.2f}), so the model may be recognising the site "
            "or scanner and not the lesion. Judge it by its scores within each domain."
        )
    return {"domain_alone": domain} if domain else {}
