"""How time and memory grow with the cohort."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from lesionkit.bundle_folders import IDH
from lesionkit.cohort.manifest import read_manifest
from lesionkit.files import write_csv

from tools.benchmarks.bench import Bench
from tools.benchmarks.cohorts import BRAIN, PAPER_COHORT, linked, phantoms

_SETTINGS: dict = {"crop_sizes": [32], "size_thresholds": [], "epochs": 1}


def small_cohort(folder: Path, cases: int) -> Path:
    folder.mkdir(exist_ok=True)
    affine, rng = np.diag([4.0, 4, 4, 1]), np.random.default_rng(0)
    head = np.pad(np.ones((8, 8, 8), np.int16), 2)
    nib.save(nib.Nifti1Image(np.pad(np.ones((4, 4, 4), np.uint8), 4), affine), folder / "mask.nii")
    header = nib.Nifti1Image(head, affine).to_bytes()[: -head.nbytes]
    rows = []
    for number in range(cases):
        files = {name: f"{number}_{name}.nii" for name in BRAIN.sequences}
        for file in files.values():
            (folder / file).write_bytes(header + (head * rng.integers(1, 999, head.shape, np.int16)).tobytes())
        rows.append({"case_id": f"c{number}", **files, "mask": "mask.nii", "label": ("wildtype", "mutant")[number % 2]})
    write_csv(folder / "manifest.csv", pd.DataFrame(rows))
    return folder / "manifest.csv"


def scaling(bench: Bench) -> None:
    """One epoch with `tiny`, from an empty cache to the report, on cases so small that only the bookkeeping shows."""
    for cases in (200, 2000, 20_000):
        manifest = small_cohort(bench.work / f"small {cases}", cases)
        finished = bench.run(f"scaling {cases}", IDH, "training", ["tiny"], manifest=manifest, **_SETTINGS)
        bench.note(f"s for {cases} small cases", finished.seconds)
        bench.note(f"peak host GB, {cases} small cases", finished.peak_host_gb)
        if cases == 2000:
            results = (
                bench.run("report", IDH, "evaluation", manifest=manifest, model_dir=finished.folder / "models").folder
                / "eval"
            )
            report, metrics = ((results / name).stat() for name in ("report.html", "metrics.json"))
            bench.note("s for the report of 2000 cases", report.st_mtime - metrics.st_mtime)
            bench.note("MB for the report of 2000 cases", report.st_size / 1e6)


def cached_start(bench: Bench) -> None:
    """From the command to the start of the first epoch, with the full network and crops. The best of three."""
    cases = read_manifest(phantoms(bench, IDH, 48), BRAIN.sequences, lambda row: None)
    for count in (48, PAPER_COHORT):
        manifest, times = linked(bench, BRAIN, cases, count, ("wildtype", "mutant")), []
        bench.run("check", IDH, "check", manifest=manifest, report=False)
        for _ in range(3):
            job = bench.start("cached start", IDH, "training", manifest=manifest)
            times.append(job.wait(until=(job.folder / "eval/tensorboard").exists).seconds)
            job.stop()
        bench.note(f"s until training starts, {count} cached cases", min(times))
