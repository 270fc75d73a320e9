"""Using a trained model through the runner and from Python: one cold prediction, many, robustness and attention."""

import shutil
import statistics
import sys
from collections import deque
from functools import partial
from pathlib import Path

import torch
from lesionkit.cohort.manifest import read_manifest
from lesionkit.parallel import worker_count
from lesionkit.shipping.predictor import Predictor
from monai.data import DataLoader, Dataset

from tools.benchmarks.bench import Bench, seconds_for
from tools.benchmarks.cohorts import BRAIN, PROSTATE, Organ, linked, model_dir, phantoms, sample
from tools.benchmarks.preparing import PEERS


def many(bench: Bench, organ: Organ) -> int:
    """A CPU gets a minute's work."""
    return 1000 if bench.on_gpu else 300 if organ is BRAIN else 16


def _uncached(bench: Bench) -> Path:
    shutil.rmtree(bench.work / "empty cache", ignore_errors=True)
    return bench.work / "empty cache"


def cold(bench: Bench) -> None:
    """A new process and an empty cache. Each figure is the best of five, taken in turns."""
    for organ in (BRAIN, PROSTATE):
        settings: dict = {
            "manifest": linked(bench, organ, sample(bench, organ), 1),
            "model_dir": model_dir(bench, organ),
        }
        imports, predictions = [], []
        for _ in range(5):
            imports.append(bench.launch("import", sys.executable, "-c", "import monai").wait().seconds)
            predictions.append(bench.run("cold", organ.bundle, "inference", cache_dir=_uncached(bench), **settings))
        bench.note("s to import monai", min(imports))
        bench.note(f"s beyond that for one cold {organ.name} prediction", min(predictions).seconds - min(imports))
        bench.note(f"peak host GB, one {organ.name} prediction", min(predictions).peak_host_gb)


def predicting(bench: Bench) -> None:
    """Many cases, from their files. The peer is stock transforms on a worker a core, and then our network."""
    for organ in (BRAIN, PROSTATE):
        count, model = many(bench, organ), model_dir(bench, organ)
        manifest, what = linked(bench, organ, sample(bench, organ), count), f"{count} {organ.name} cases"
        finished = bench.run(
            "many", organ.bundle, "inference", manifest=manifest, model_dir=model, cache_dir=_uncached(bench)
        )
        _uncached(bench)
        bench.note(f"s a case, {what}: runner, whole command", finished.seconds / count)
        bench.note(f"peak host GB, {what}: runner", finished.peak_host_gb)

        cases = [case.inputs for case in read_manifest(manifest, organ.sequences, lambda row: None)]
        predictor = Predictor(organ.bundle, model_dir=model, device=bench.device)
        alone = [seconds_for(partial(predictor.predict, case)) for case in cases[:5]]
        bench.note(f"s for one {organ.name} case: Python, warm", statistics.median(alone))
        bench.note(f"s a case, {what}: Python", seconds_for(partial(deque, predictor.predict_many(cases), 0)) / count)
        few = cases[: 48 if organ is BRAIN else 8]
        bench.note(f"s a case, {len(few)} {organ.name} cases: stock", _stock_seconds(organ, predictor, few))


@torch.no_grad()
def _stock_seconds(organ: Organ, predictor: Predictor, cases: list) -> float:
    loader = DataLoader(Dataset(cases, PEERS[organ]["stock"]), worker_count())
    finish = predictor.preprocessing.transforms[-1].batch
    outputs = (predictor.network(finish(image.as_tensor().to(predictor.device))).cpu() for image in loader)
    return seconds_for(partial(deque, outputs, 0)) / len(cases)


def judging(bench: Bench) -> None:
    """The whole commands, on cached phantoms. Robustness predicts each case 26 times."""
    for organ in (BRAIN, PROSTATE):
        counts = {"evaluation": 42, "explain": 42, "robustness": 42}
        if organ is PROSTATE and not bench.on_gpu:
            counts = {"evaluation": 9, "explain": 3, "robustness": 1}
        for run_id, count in counts.items():
            manifest = phantoms(bench, organ.bundle, count)
            bench.run("check", organ.bundle, "check", manifest=manifest, report=False)
            finished = bench.run(run_id, organ.bundle, run_id, manifest=manifest, model_dir=model_dir(bench, organ))
            bench.note(f"s for {run_id} of {count} {organ.name} cases", finished.seconds)
            bench.note(f"peak host GB, {run_id} of {count} {organ.name} cases", finished.peak_host_gb)
