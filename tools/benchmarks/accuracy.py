"""Every learner, the plain baseline and PyRadiomics, on the same folds of each real cohort."""

import logging
import shutil
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lesionkit.bundle_folders import IDH, STAGE1, STAGE2, bundle_folder
from lesionkit.evaluation.scores import score_table
from lesionkit.files import read_json, write_csv
from lesionkit.workflows.entry import TRAIN, load_config
from lesionkit.workflows.studies import cross_validation

from tools.benchmarks.bench import Bench, Finished
from tools.benchmarks.questions import QUESTIONS
from tools.benchmarks.radiomics_model import tuned_predictions

_PRETRAINED_VIT = "hf:timm/vit_small_patch16_224.dino"
_SHUFFLES = 20

Scored = tuple[dict[str, Any], Finished]


def accuracy(bench: Bench) -> None:
    for learner in bench.trial.only:
        for task in bench.trial.tasks:
            if learner == "warm" and QUESTIONS[task].bundle != IDH:
                continue
            scores, runs = zip(*(_LEARNERS[learner](bench, task, seed) for seed in bench.trial.seeds), strict=True)
            _note_aucs(bench, f"{task}, {learner}", scores)
            bench.note(f"s for the first seed, {task}, {learner}", runs[0].seconds)
            if runs[1:]:
                bench.note(f"s for a later seed, {task}, {learner}", statistics.mean(run.seconds for run in runs[1:]))
            if peak := max(run.peak_host_gb for run in runs):
                bench.note(f"peak host GB, {task}, {learner}", peak)
            if learner == "features":
                _note_aucs(bench, f"{task}, plain baseline", tuple(one["baseline"] for one in scores))


def _note_aucs(bench: Bench, name: str, scores: tuple[dict[str, Any], ...]) -> None:
    bench.note(f"AUC, mean of {len(scores)} seed(s), {name}", statistics.mean(one["auc"] for one in scores))
    bench.note(f"AUC of the first seed, {name}", scores[0]["auc"])
    for end, value in zip(("from", "to"), scores[0]["intervals"]["auc"], strict=True):
        bench.note(f"its 95% interval, {end}, {name}", value)


def _manifest(bench: Bench, task: str) -> Path:
    return bench.trial.data / QUESTIONS[task].manifest


def _study(learner: str, run_id: str, overlays: list[str], bench: Bench, task: str, seed: int, **more: Any) -> Scored:
    question = QUESTIONS[task]
    settings = {"manifest": _manifest(bench, task), "seed": seed, "report": False, **question.settings, **more}
    finished = bench.run(f"{task} {learner} {seed}", question.bundle, run_id, question.overlays + overlays, **settings)
    shutil.rmtree(finished.folder / "models")  # With the encoder, five folds fill 430 MB.
    if not _tested(finished.folder).equals(_folds(bench, task, seed)):
        raise SystemExit(f"{finished.folder.name} did not test the same cases in the same folds as features.")
    return finished.metrics(), finished


def _tested(folder: Path) -> pd.DataFrame:
    splits = pd.read_csv(folder / "eval/splits.csv", dtype=str, index_col="case_id")
    return splits.loc[splits["split"] == "test", ["patient_id", "fold"]].sort_index()


def _folds(bench: Bench, task: str, seed: int) -> pd.DataFrame:
    """Those of `features`, which every other learner must match."""
    folder = bench.work / f"{task} features {seed}"
    if not (folder / "eval/metrics.json").exists():
        _LEARNERS["features"](bench, task, seed)
    return _tested(folder)


def _tiny(bench: Bench, task: str, seed: int) -> Scored:
    question, study = QUESTIONS[task], partial(_study, "tiny", "cross_validation", ["tiny"], bench, task, seed)
    if question.bundle != STAGE2:
        return study()
    settings = {"manifest": _manifest(bench, task), "sequences": list(question.sequences), "seed": seed}
    overlays = [*question.overlays, "tiny"]
    first = bench.run(f"{task} stage 1 {seed}", STAGE1, "cross_validation", overlays, report=False, **settings)
    scores, second = study(stage1_dir=first.folder / "models")
    return scores, Finished(first.seconds + second.seconds, max(first.peak_host_gb, second.peak_host_gb), second.folder)


def _warm(bench: Bench, task: str, seed: int) -> Scored:
    settings = {"initial_model": _PRETRAINED_VIT} | bench.trial.warm_settings
    return _study("warm", "cross_validation", [], bench, task, seed, **settings)


def _auto(bench: Bench, task: str, seed: int) -> Scored:
    return _study("auto", "auto", [], bench, task, seed, minutes=bench.trial.auto_minutes)


def _radiomics(bench: Bench, task: str, seed: int) -> Scored:
    """Its time is that of tuning, plus that of extracting what no earlier study did. Its memory is the extraction's."""
    question, manifest, cases = QUESTIONS[task], _manifest(bench, task), _folds(bench, task, seed)
    started, script, tables = time.perf_counter(), Path(__file__).with_name("radiomics_features.py"), {}
    peak = 0.0
    for sequence in question.sequences:
        name = f"radiomics of {manifest.parent.name} {sequence}"
        if not (out := bench.work / name / "features.csv").exists():
            job = bench.launch(name, bench.trial.radiomics_python, script, manifest, sequence, out)
            peak = max(peak, job.wait().peak_host_gb)
        tables[sequence] = pd.read_csv(out, dtype={"case_id": str}, index_col="case_id").add_prefix(f"{sequence} ")
    rows = pd.read_csv(manifest, dtype={"case_id": str}, index_col="case_id")
    covariates = pd.get_dummies(rows[list(question.covariates)]) if question.covariates else rows[[]]
    features, cases = pd.concat(tables.values(), axis=1), cases.assign(label=rows[question.label])
    predictions = tuned_predictions(features, covariates, cases, question.classes, seed)
    seconds = time.perf_counter() - started
    return score_table(predictions, question.classes), Finished(seconds, peak, bench.work)


_LEARNERS: dict[str, Callable[[Bench, str, int], Scored]] = {
    "features": partial(_study, "features", "cross_validation", ["features"]),
    "no_encoder": partial(_study, "no_encoder", "cross_validation", ["features"], encoder="none"),
    "radiomics": _radiomics,
    "tiny": _tiny,
    "warm": _warm,
    "auto": _auto,
}


def shuffled(bench: Bench) -> None:
    """Whole studies of `features` on shuffled IDH labels, in this process. A leak would lift their AUC above 0.5."""
    question, source, folder = QUESTIONS["idh"], _manifest(bench, "idh"), bench.work / "shuffled"
    rows, root, aucs = pd.read_csv(source, dtype=str), bundle_folder(question.bundle), []
    for column in (*question.sequences, "mask"):
        rows[column] = [str(source.parent / path) for path in rows[column]]
    settings: dict = {
        "manifest": folder / "manifest.csv",
        "model_dir": folder / "models",
        "output_dir": folder / "eval",
    }
    settings |= {"cache_dir": bench.work / "cache", "device": bench.device, "report": False, **question.settings}
    logging.disable(logging.WARNING)  # Twenty studies' warnings would bury the figures.
    for seed in range(_SHUFFLES):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        write_csv(settings["manifest"], rows.assign(label=np.random.default_rng(seed).permutation(rows["label"])))
        cross_validation(load_config(root, TRAIN, [root / "configs/variants/features.yaml"], seed=seed, **settings))
        aucs.append(read_json(folder / "eval/metrics.json")["auc"])
    logging.disable(logging.NOTSET)
    shutil.rmtree(folder)
    bench.note(f"AUC of features, mean of {_SHUFFLES} shuffles of the IDH labels", statistics.mean(aucs))
    bench.note("standard error of that mean", statistics.stdev(aucs) / _SHUFFLES**0.5)
