"""How time and memory grow with the cohort, on cases so small that only the bookkeeping shows."""

import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from lesionkit.files import write_csv
from tools.benchmarks.bench import IDH, Bench

_SEQUENCES = ("flair", "t2", "t1", "t1c")
_SETTINGS: dict = {"crop_sizes": [32], "size_thresholds": [], "epochs": 1}


def _cohort(folder: Path, cases: int) -> Path:
    folder.mkdir(exist_ok=True)
    affine, rng = np.diag([4.0, 4, 4, 1]), np.random.default_rng(0)
    head = np.pad(np.ones((8, 8, 8), np.int16), 2)
    nib.save(nib.Nifti1Image(np.pad(np.ones((4, 4, 4), np.uint8), 4), affine), folder / "mask.nii")
    header = nib.Nifti1Image(head, affine).to_bytes()[: -head.nbytes]
    rows = []
    for number in range(cases):
        files = {name: f"{number}_{name}.nii" for name in _SEQUENCES}
        for file in files.values():
            (folder / file).write_bytes(header + (head * rng.integers(1, 999, head.shape, np.int16)).tobytes())
        rows.append({"case_id": f"c{number}", **files, "mask": "mask.nii", "label": ("wildtype", "mutant")[number % 2]})
    write_csv(folder / "manifest.csv", pd.DataFrame(rows))
    return folder / "manifest.csv"


def scaling(bench: Bench) -> None:
    """One epoch with `tiny`, from an empty cache to the report."""
    for cases in (200, 2000, 20_000):
        manifest = _cohort(bench.work / f"small {cases}", cases)
        finished = bench.run(f"scaling {cases}", IDH, "training", ["tiny"], manifest=manifest, **_SETTINGS)
        bench.note(f"s for {cases} small cases", finished.seconds)
        bench.note(f"peak host GB, {cases} small cases", finished.peak_host_gb)
        if cases == 2000:
            start = time.time()
            again = bench.run("cached start", IDH, "training", ["tiny"], manifest=manifest, report=False, **_SETTINGS)
            first_event = next((again.folder / "eval/tensorboard").rglob("events.*"))
            bench.note("s until training starts, 2000 cached cases", int(first_event.name.split(".")[3]) + 0.5 - start)
            results = (
                bench.run("report", IDH, "evaluation", manifest=manifest, model_dir=finished.folder / "models").folder
                / "eval"
            )
            report, metrics = ((results / name).stat() for name in ("report.html", "metrics.json"))
            bench.note("s for the report of 2000 cases", report.st_mtime - metrics.st_mtime)
            bench.note("MB for the report of 2000 cases", report.st_size / 1e6)
