"""`lesionkit compare`: runs side by side, in the form of the papers' tables. The first run is the reference."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from lesionkit.evaluation.comparison import ScoredRun, auc_difference, read_runs
from lesionkit.evaluation.robustness import relative_corruption_error
from lesionkit.files import write_csv
from lesionkit.report.page import Page, PageTable, Section, number, with_interval, with_spread
from lesionkit.report.score_tables import NAMES, estimate, over_models, perturbation_table
from lesionkit.result_sets import ResultSet
from tqdm import tqdm


def compare(folders: Sequence[Path], output_dir: Path | None = None) -> str:
    """The tables as text. With `output_dir`, also as comparison.html and one CSV a table."""
    runs = read_runs(folders)
    tables = {"scores": _scores(runs), "differences": _differences(runs), "classes": _classes(runs)}
    if all("robustness" in run.metrics for run in runs):
        tables["robustness"] = perturbation_table({run.name: _aucs(run, "auc") for run in runs}, "Run")
        tables["corruption"] = _corruption(runs)
    warnings = [f"{run.name}: {warning}" for run in runs for warning in run.metrics["warnings"]]
    frames = {name: pd.DataFrame(table.rows, columns=list(table.header)) for name, table in tables.items()}
    if output_dir:
        answer = f"{len(runs)} runs on the same {runs[0].metrics['cases']} cases"
        sections = [Section(name.capitalize(), tables=[table]) for name, table in tables.items()]
        with ResultSet(output_dir, "comparison", ["comparison.html"]).writing("compare") as draft:
            for name, frame in frames.items():
                write_csv(draft / f"comparison_{name}.csv", frame)
            Page("comparison", answer, warnings=warnings, sections=sections).without_cases().write(
                draft / "comparison.html"
            )
    return "\n\n".join(
        [*(f"{tables[name].caption}\n{frame.to_string(index=False)}" for name, frame in frames.items()), *warnings]
    )


def _cell(run: ScoredRun, name: str) -> str:
    spread = over_models(run.metrics)
    return with_spread(spread[0][name], spread[1][name]) if spread else estimate(run.metrics, name)


def _scores(runs: Sequence[ScoredRun]) -> PageTable:
    binary = len(runs[0].metrics["classes"]) == 2
    names = ["auc", "f1", "mcc"] if binary else ["auc", "mcc", "accuracy", "specificity", "precision", "sensitivity"]
    rows = [
        [run.name, *(_cell(run, name) for name in names), tqdm.format_interval(run.metrics["training_seconds"])]
        for run in runs
    ]
    header = ["Run", *(NAMES[name] for name in names), "Training time"]
    return PageTable(header, rows, "± is the SD over a study's models. Brackets are 95% intervals over patients")


def _differences(runs: Sequence[ScoredRun]) -> PageTable:
    rows = [
        [
            run.name,
            estimate(run.metrics, "auc"),
            "reference" if run is runs[0] else with_interval(*auc_difference(run, runs[0]), signed=True),
            f"{run.metrics['parameters']:,}",
        ]
        for run in runs
    ]
    header = ["Run", "Pooled AUC", "Less the reference's", "Parameters"]
    return PageTable(header, rows, "The differences have paired 95% intervals over patients")


def _classes(runs: Sequence[ScoredRun]) -> PageTable:
    names = ["accuracy", "specificity", "precision", "sensitivity", "auc"]
    rows = [
        [run.name, label, *(number(scores[name]) for name in names)]
        for run in runs
        for label, scores in run.metrics["per_class"].items()
    ]
    return PageTable(["Run", "Class", *(NAMES[name] for name in names)], rows, "Each class against the rest, pooled")


def _aucs(run: ScoredRun, name: str) -> dict[str, float]:
    return {kind: float("nan") if auc is None else auc for kind, auc in run.metrics["robustness"][name].items()}


def _corruption(runs: Sequence[ScoredRun]) -> PageTable:
    columns = {"All": "auc"} | {label: f"auc_{label}" for label in runs[0].metrics["classes"]}
    rows = [
        [
            run.name,
            *(
                f"{relative_corruption_error(_aucs(runs[0], key), _aucs(run, key)):.1f}".replace("nan", "undefined")
                for key in columns.values()
            ),
        ]
        for run in runs[1:]
    ]
    return PageTable(
        ["Against", *columns], rows, f"Relative corruption error (%) of {runs[0].name}: under 100, it loses less AUC"
    )
