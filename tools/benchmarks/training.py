"""Training through the runner, with the full networks, batch 8 and the full augmentation, beside their peers."""

import torch

from lesionkit.bundle_folders import bundle_folder
from lesionkit.files import read_json
from lesionkit.workflows.cohort import training_cohort
from lesionkit.workflows.runner import TRAIN, load_config
from tools.benchmarks import stock_brain, stock_prostate
from tools.benchmarks.bench import IDH, STAGE1, STAGE2, Bench, Finished

PAPER_COHORT = 1856


def _note(bench: Bench, name: str, finished: Finished) -> None:
    for span, rate in finished.rates().items():
        bench.note(f"crops/s, {name}: {span}", rate)
    bench.note(f"peak host GB, {name}", finished.peak_host_gb)
    if bench.on_gpu:
        bench.note(f"peak GPU GB, {name}", finished.training()["peak_gpu_gb"])
        if auc := read_json(finished.folder / "eval/metrics.json").get("auc"):
            bench.note(f"AUC on phantoms, {name}", auc)


def brain(bench: Bench) -> None:
    """VariViT with GA, beside the stock trainer. On a GPU this is the paper's training: 100 epochs of 1,856 cases."""
    manifest = bench.phantoms(IDH, PAPER_COHORT if bench.on_gpu else 42)
    checked = bench.run("check", IDH, "check", manifest=manifest, report=False)
    bench.note("s to prepare the cohort", checked.seconds)
    _note(bench, "VariViT, GA", bench.run("ga", IDH, "training", manifest=manifest, epochs=100 if bench.on_gpu else 6))
    cohort = training_cohort(load_config(bundle_folder(IDH), TRAIN, manifest=manifest, cache_dir=bench.work / "cache"))
    crops = [cohort.dataset.stored(case) for case in cohort.cases[: 264 if bench.on_gpu else 24]]
    bench.note("crops/s, stock MONAI: epochs", stock_brain.training_rate(crops, bench.device, epochs=3))


def brain_variants(bench: Bench) -> None:
    """Short runs of the other ways to train, compiled as a full one would be."""
    common: dict = {
        "manifest": bench.phantoms(IDH, PAPER_COHORT if bench.on_gpu else 42),
        "report": False,
        "compile_from_updates": 0,
    }
    variants: dict[str, tuple[list[str], dict]] = {
        "CBS": (["cbs"], {}),
        "fixed 96": (["vanilla_vit"], {}),
        "streamed": ([], {"resident_gb": 0}),
    }
    if not bench.on_gpu:
        variants["fp32"] = ([], {"precision": "fp32"})
    for name, (overlays, settings) in variants.items():
        finished = bench.run(name, IDH, "training", overlays, epochs=8 if bench.on_gpu else 5, **common, **settings)
        bench.note(f"crops/s, VariViT, {name}: epochs", finished.rates()["epochs"])


def study(bench: Bench) -> None:
    """Five folds, with validation, checkpoints and the report. On the CPU, with the tiny network."""
    manifest = bench.phantoms(IDH, PAPER_COHORT if bench.on_gpu else 120)
    finished = bench.run("study", IDH, "cross_validation", [] if bench.on_gpu else ["tiny"], manifest=manifest)
    bench.note("s for a five-fold study", finished.seconds)
    bench.note("peak host GB, study", finished.peak_host_gb)
    bench.note("AUC on phantoms, study", read_json(finished.folder / "eval/metrics.json")["auc"])


def prostate(bench: Bench) -> None:
    """Both stages, beside plain bf16 PyTorch. On the CPU, a batch is two lesions."""
    batch = 8 if bench.on_gpu else 2
    common: dict = {
        "manifest": bench.phantoms(STAGE2, 330 if bench.on_gpu else 15),
        "batch_size": batch,
        "val_batch_size": batch,
    }
    common |= {"epochs": 12, "compile_from_updates": 0} if bench.on_gpu else {"epochs": 1, "folds": 3}
    first = bench.run("stage1", STAGE1, "training", **common)
    _note(bench, "stage 1", first)
    _note(bench, "stage 2", bench.run("stage2", STAGE2, "training", stage1_dir=first.folder / "models", **common))
    for name, bundle in (("stage 1", STAGE1), ("stage 2", STAGE2)):
        rate = stock_prostate.training_rate(bundle, bench.device, 8 if bench.on_gpu else 1, batch)
        bench.note(f"crops/s, {name}: plain bf16 PyTorch", rate)
        torch.cuda.empty_cache()
