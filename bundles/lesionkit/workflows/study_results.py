"""The results of a training, a cross-validation or a domain shift, gathered from its fits."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from lesionkit import findings
from lesionkit.cohort.case import Case
from lesionkit.evaluation.baseline import comparator_predictions
from lesionkit.evaluation.cautions import warn_of_training
from lesionkit.evaluation.shortcuts import shortcuts
from lesionkit.evaluation.summary import summarize
from lesionkit.files import write_csv, write_json
from lesionkit.models import TrainedModel
from lesionkit.spec.storage import scores_file
from lesionkit.workflows import results
from lesionkit.workflows.cohort import Cohort, warn_of_left_out
from lesionkit.workflows.fitting import Fit
from lesionkit.workflows.job import TrainingJob
from lesionkit.workflows.seen import blind_spot


def write_study(
    job: TrainingJob, run: str, cases: Sequence[Case], cohort: Cohort, fits: Sequence[Fit], home: Path
) -> None:
    """`cases` are all the manifest's. A copy of the scores goes in `home`, for the model card."""
    model = TrainedModel([fit.folder for fit in fits], [fit.model().record for fit in fits])
    warn_of_training(model.records)
    if unknown := blind_spot(model):
        findings.warn(unknown)
    splits = pd.concat([fit.splits_table() for fit in fits], ignore_index=True)
    tested = {case.case_id for fit in fits for case in fit.cases("test")}
    excluded = dict(cohort.excluded)
    if run == "domain_shift" and (untested := [c.case_id for c in cohort.cases if c.case_id not in tested]):
        warn_of_left_out(more := dict.fromkeys(untested, "not tested, as its patient has a scan in every domain"))
        excluded |= more
    only_trained = set(splits["case_id"]) - tested if run == "training" else ()
    metrics: dict[str, Any] = {
        "run": run,
        "bundle": job.settings.bundle_name,
        "model": model.name,
        **results.exclusions(job, cases, excluded),
    }
    with results.result_files(job, cases, results.OF_TRAINING).writing(run) as draft:
        write_csv(draft / results.SPLITS, splits)
        if tested:
            metrics, predicted = _write_scores(job, draft, metrics, cohort, fits, model, splits)
        else:
            results.write_excluded(draft, metrics)
            metrics, predicted = metrics | {"cases": 0, "warnings": [one.text() for one in findings.so_far()]}, []
        results.require_accounted_for(cases, predicted, only_trained, excluded)
        write_json(scores_file(home, run), metrics)
    if tested:
        results.log_results(job, metrics)


def _write_scores(
    job: TrainingJob,
    folder: Path,
    context: dict[str, Any],
    cohort: Cohort,
    fits: Sequence[Fit],
    model: TrainedModel,
    splits: pd.DataFrame,
) -> tuple[dict[str, Any], list[str]]:
    """Returns the metrics, and the cases that were scored."""
    column = "train_domain" if context["run"] == "domain_shift" else "fold"
    own = [fit.test_results() for fit in fits]
    tested = pd.concat(
        one.predictions.table.assign(**{column: fit.split.fold}, model=fit.model().name)
        for one, fit in zip(own, fits, strict=True)
    )
    ids = set(tested["case_id"])
    table = results.with_case_columns(tested, [c for c in cohort.cases if c.case_id in ids], cohort.dataset.facts)
    table = table.assign(model=table.pop("model"), seen=False if model.knows_all("scans") else None)
    perturbed = None if own[0].perturbed is None else pd.concat(one.perturbed for one in own)
    comparators = _comparators(fits, column)
    results.write_comparators(folder, comparators)
    scores, robustness = results.scores_of(job, cohort.cases, table, perturbed, [f.model() for f in fits], comparators)
    metrics = scores | context
    metrics |= {"training_seconds": model.training_seconds, "parameters": model.record.training.parameters}
    if job.declaration.classes:
        metrics["operating_points"] = {
            str(fit.split.fold): record.operating_point for fit, record in zip(fits, model.records, strict=True)
        }
        metrics |= shortcuts(cohort.cases, job.declaration)
    if job.choice:
        metrics |= {"auto": job.choice, "candidates": job.candidates or {"features": summarize(table, job.task.score)}}
    metrics = results.write_scores(job, folder, metrics, table, robustness)
    embeddings = own[0].predictions.embeddings
    results.write_report(
        job, folder, metrics, table, cohort.dataset, model, embeddings, splits, robustness, comparators=comparators
    )
    return metrics, table["case_id"].tolist()


def _comparators(fits: Sequence[Fit], column: str) -> dict[str, pd.DataFrame]:
    """Each plain model's answers for the test cases of all the splits, which `column` names."""
    own = [comparator_predictions(f.comparators, f.cases("test"), f.cohort.dataset.facts, f.declaration) for f in fits]
    return {
        name: pd.concat(
            (tables[name].assign(**{column: fit.split.fold}) for tables, fit in zip(own, fits, strict=True)),
            ignore_index=True,
        )
        for name in own[0]
    }
