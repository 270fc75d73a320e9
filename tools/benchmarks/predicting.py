"""Using a trained model: one cold prediction, many, robustness and attention maps."""

import time

import pandas as pd

from lesionkit.bundle_folders import bundle_folder
from lesionkit.cohort.manifest import read_manifest
from lesionkit.files import write_csv
from lesionkit.shipping.predictor import Predictor
from lesionkit.workflows.runner import TRAIN, load_config
from tools.benchmarks.bench import IDH, STAGE2, Bench


def predicting(bench: Bench) -> None:
    """Full-size networks with barely trained weights, as the weights do not change the time."""
    for bundle, organ in ((IDH, "brain"), (STAGE2, "prostate")):
        more: dict = {"uses_stage1": False} if bundle == STAGE2 else {}
        phantoms = bench.phantoms(bundle, 9)
        trained = bench.run(
            f"{organ} model",
            bundle,
            "training",
            manifest=phantoms,
            epochs=1,
            folds=3,
            batch_size=2,
            report=False,
            **more,
        )
        config = load_config(bundle_folder(bundle), TRAIN)
        model: dict = {"model_dir": trained.folder / "models"}
        cases = read_manifest(getattr(bench, organ) or phantoms, config["sequences"], lambda row: None)
        one = bench.work / "one.csv"
        write_csv(one, pd.DataFrame([{"case_id": "one", **cases[0].inputs}]))
        cold, imports = [], []
        for turn in range(3):
            imports.append(bench.timed("import", ["-c", "import monai"]).seconds)
            cache = bench.work / f"{organ} cold {turn}"
            cold.append(bench.run("cold", bundle, "inference", manifest=one, cache_dir=cache, **model).seconds)
        bench.note("s to import monai", min(imports))
        bench.note(f"s beyond that for one cold {organ} prediction", min(cold) - min(imports))
        predictor, many = Predictor(bundle, device=bench.device, **model), cases * 5 if organ == "brain" else cases[:4]
        predictor.predict(cases[0].inputs)
        start = time.perf_counter()
        for _ in predictor.predict_many(case.inputs for case in many):
            pass
        bench.note(f"s a {organ} case, from Python", (time.perf_counter() - start) / len(many))
        if organ == "brain":
            for run_id in ("inference", "explain", "robustness"):
                finished = bench.run(run_id, bundle, run_id, manifest=phantoms, **model)
                bench.note(f"s for {run_id} of 9 cached brain phantoms", finished.seconds)
