"""Training through the runner, with the full networks, batch 8 and the full augmentation, beside their peers."""

from itertools import product
from typing import Any

import torch
from lesionkit.bundle_folders import IDH, STAGE1, STAGE2, bundle_folder
from lesionkit.workflows.assembly import Assembly
from lesionkit.workflows.cohort import training_cohort
from lesionkit.workflows.entry import TRAIN, load_config

from tools.benchmarks import stock_brain, stock_prostate
from tools.benchmarks.bench import Bench, Finished
from tools.benchmarks.cohorts import PAPER_COHORT, phantoms

_SHORT: dict = {"report": False, "compile_from_updates": 0}  # Compiled, as a run of full length would be.
_BRAIN_COMPARISONS = ("pix2struct", "pos_independent", "pos_interpolated", "pos_learned", "pos_relative", "resnet18")
_PROSTATE_COMPARISONS = ("resnet50", "vit3d", "hybrid_vit", "vit3d+bigaug", "vit3d+prostadv", "vit3d+jigen")


def _brain_settings(bench: Bench) -> dict[str, Any]:
    manifest = phantoms(bench, IDH, PAPER_COHORT if bench.on_gpu else 48)
    return {"manifest": manifest, "epochs": 6 if bench.on_gpu else 4, **_SHORT}


def _prostate_settings(bench: Bench) -> dict[str, Any]:
    """On the CPU, a batch is two lesions."""
    sizes = {"epochs": 5} if bench.on_gpu else {"epochs": 2, "batch_size": 2, "val_batch_size": 2}
    return {"manifest": phantoms(bench, STAGE2, 330 if bench.on_gpu else 18), **sizes, **_SHORT}


def _turns(bench: Bench) -> range:
    """A CPU's speed wanders, so there each side has its best of three, taken in turns."""
    return range(1 if bench.on_gpu else 3)


def _note(bench: Bench, name: str, finished: Finished) -> None:
    training = finished.training()
    bench.note(f"crops/s, {name}", finished.rate())
    bench.note(f"s for the whole command of {len(training['history'])} epochs, {name}", finished.seconds)
    bench.note(f"peak host GB, {name}", finished.peak_host_gb)
    if bench.on_gpu:
        bench.note(f"peak GPU GB, {name}", training["peak_gpu_gb"])


def warm_up(bench: Bench) -> None:
    """Fill the compiler's cache for several networks at once, while the cohort is made and prepared."""
    prostate = _prostate_settings(bench) | {"epochs": 1}
    brain: dict = {"manifest": phantoms(bench, IDH, 60), "epochs": 1, **_SHORT}
    jobs = [
        bench.start("warm stage 1", STAGE1, "training", **prostate),
        bench.start("warm stage 2", STAGE2, "training", uses_stage1=False, **prostate),
        bench.start("warm GA", IDH, "training", **brain),
        bench.start("warm CBS", IDH, "training", ["cbs"], **brain),
    ]
    bench.run("check", IDH, "check", manifest=_brain_settings(bench)["manifest"], report=False)
    for job in jobs:
        job.process.wait()  # One that finds no room on a small GPU only leaves its compiling for later.


def _beside_stock(bench: Bench, name: str, **crop_settings: Any) -> None:
    settings = _brain_settings(bench) | ({"epochs": bench.epochs} if bench.on_gpu else {}) | crop_settings
    places: dict = {"manifest": settings["manifest"], "cache_dir": bench.work / "cache"}
    config = load_config(bundle_folder(IDH), TRAIN, **places, **crop_settings)
    cohort = training_cohort(job := Assembly(config).training_job(), job.read_cases(True))
    crops = [cohort.dataset.stored(case) for case in cohort.cases[: 264 if bench.on_gpu else 24]]
    ours, stock = [], []
    for turn in _turns(bench):
        ours.append(bench.run(f"ga {turn}", IDH, "training", **settings))
        stock.append(stock_brain.training_rate(crops, bench.device, epochs=3))
    _note(bench, f"VariViT, GA, {name}", max(ours, key=Finished.rate))
    bench.note(f"crops/s, stock MONAI, {name}", max(stock))


def brain(bench: Bench) -> None:
    _beside_stock(bench, "a third of each size")


def without_bf16(bench: Bench) -> None:
    _beside_stock(bench, "a third of each size, in fp32", precision="fp32")
    prostate(bench, "fp32")


def mixes(bench: Bench) -> None:
    """Other thresholds give the same phantoms other crop sizes."""
    _beside_stock(bench, "two thirds 64 and a third 80", size_thresholds=[87, 200])
    _beside_stock(bench, "a third 80 and two thirds 96", size_thresholds=[10, 67])


def brain_variants(bench: Bench) -> None:
    """On the CPU, GA runs again, so that the others have it beside them."""
    variants: dict[str, tuple[list[str], dict]] = {
        "CBS": (["cbs"], {}),
        "fixed 96": (["vanilla_vit"], {}),
        "streamed": ([], {"resident_gb": 0}),
    }
    if not bench.on_gpu:
        variants |= {"GA": ([], {}), "fp32": ([], {"precision": "fp32"})}
    runs: dict[str, list[Finished]] = {name: [] for name in variants}
    for turn, (name, (overlays, settings)) in product(_turns(bench), variants.items()):
        runs[name].append(bench.run(f"{name} {turn}", IDH, "training", overlays, **_brain_settings(bench) | settings))
    for name, finished in runs.items():
        _note(bench, f"VariViT, {name}", max(finished, key=Finished.rate))


def study(bench: Bench) -> None:
    """Five folds of a cached cohort, with validation, checkpoints and the report."""
    settings = _brain_settings(bench) | {"report": True, "epochs": bench.epochs if bench.on_gpu else 3}
    bench.run("check", IDH, "check", manifest=settings["manifest"], report=False)
    finished = bench.run("study", IDH, "cross_validation", **settings)
    bench.note(f"s for five folds of {settings['epochs']} epochs", finished.seconds)
    bench.note("crops/s of one fold, study", finished.rate("fold_0"))
    bench.note("peak host GB, study", finished.peak_host_gb)
    if bench.on_gpu:
        bench.note("peak GPU GB, study", finished.training("fold_4")["peak_gpu_gb"])


def prostate(bench: Bench, precision: str = "auto") -> None:
    """Both stages, beside plain PyTorch."""
    settings: dict[str, Any] = _prostate_settings(bench) | {"precision": precision}
    for stage, bundle, more in (("stage 1", STAGE1, {}), ("stage 2", STAGE2, {"uses_stage1": False})):
        name = f"{stage}, precision {precision}"
        _note(bench, name, bench.run(name, bundle, "training", **settings, **more))
        rate = stock_prostate.training_rate(
            bundle, bench.device, 8 if bench.on_gpu else 2, settings.get("batch_size", 8)
        )
        bench.note(f"crops/s, {name}: plain PyTorch", rate)
        torch.cuda.empty_cache()


def comparisons(bench: Bench) -> None:
    """JiGen's rate is that after its pretraining."""
    small: dict = {} if bench.on_gpu else {"epochs": 2, "manifest": phantoms(bench, IDH, 24)}
    for bundle, names, settings in (
        (IDH, _BRAIN_COMPARISONS, _brain_settings(bench) | small),
        (STAGE2, _PROSTATE_COMPARISONS, _prostate_settings(bench)),
    ):
        for name in names:
            _note(bench, name, bench.run(name, bundle, "training", name.split("+"), **settings))


def learning(bench: Bench) -> None:
    """Scores on the test phantoms, after the fast path and after plain fp32. Five epochs on 240 cases."""
    plain = {"precision": "fp32", "cuda_graph": False, "compile_from_updates": 10**9}
    for name, path in (("fast", {}), ("plain", plain)):
        settings = {"manifest": phantoms(bench, IDH, 240), "epochs": 5, **_SHORT, **path}
        metrics = bench.run(name, IDH, "training", **settings).metrics()
        for score in ("auc", "brier"):
            bench.note(f"{score} on phantoms, VariViT, {name} path", metrics[score])
