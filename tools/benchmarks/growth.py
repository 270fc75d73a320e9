"""How `features` and `prepare` grow with the cases, the sequences and the lesion."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from lesionkit.bundle_folders import IDH
from lesionkit.files import write_csv
from lesionkit.imaging.loading import as_tensor, read_volume
from lesionkit.imaging.nifti import write_nifti
from lesionkit.imaging.prepare.rigid import moved, rigid
from lesionkit.phantoms.fields import coordinates, radius

from tools.benchmarks.bench import Bench, Finished, seconds_for
from tools.benchmarks.cohorts import BRAIN, sample
from tools.benchmarks.measuring import features_of
from tools.benchmarks.preparing import one_core
from tools.benchmarks.scaling import small_cohort


def _note(bench: Bench, what: str, finished: Finished) -> None:
    bench.note(f"s for {what}", finished.seconds)
    bench.note(f"peak host GB, {what}", finished.peak_host_gb)


def growing_features(bench: Bench) -> None:
    """Five folds with covariates, from an empty cache to the report and paper/. Each case is one small sequence."""
    for cases, encoder in ((30, True), (300, True), (500, False), (5000, False)):
        manifest, rng = small_cohort(bench.work / f"features of {cases}", cases), np.random.default_rng(0)
        rows = pd.read_csv(manifest).assign(age=rng.integers(20, 80, cases), sex=rng.choice(["F", "M"], cases))
        write_csv(manifest, rows)
        settings = {"sequences": "flair", "covariates": "age,sex"} | ({} if encoder else {"encoder": "none"})
        finished = bench.run(f"study of {cases}", IDH, "cross_validation", ["features"], manifest=manifest, **settings)
        _note(bench, f"features of {cases} cases, {'with' if encoder else 'without'} the encoder", finished)


def growing_prepare(bench: Bench) -> None:
    """`check` of one brain's FLAIR and T1c, with the T1c moved anew for each case."""
    inputs, rng = sample(bench, BRAIN)[0].inputs, np.random.default_rng(0)
    scan = read_volume(inputs["t1c"])
    for cases in (30, 300):
        folder = bench.work / f"moved {cases}"
        rows = [{"case_id": f"c{n}", "patient_id": "one", "t1c": folder / f"{n}.nii"} for n in range(cases)]
        for row in rows:
            movement = rigid(scan.grid.center, rng.uniform(-0.1, 0.1, 3), rng.uniform(5, 12, 3))
            write_nifti(Path(str(row["t1c"])), scan.data, moved(scan, movement).affine)
        write_csv(folder / "cases.csv", pd.DataFrame(rows).assign(flair=inputs["flair"], mask=inputs["mask"]))
        finished = bench.run(f"check {cases}", IDH, "check", manifest=folder / "cases.csv", sequences="flair,t1c")
        _note(bench, f"check of {cases} cases that need registering", finished)


@one_core()
def lesion_sizes(bench: Bench) -> None:
    """A brain's scans with a ball as the mask, from the files to its measurements, on one core."""
    inputs = sample(bench, BRAIN)[0].inputs
    scan = read_volume(inputs[BRAIN.sequences[0]])
    for mm in (5, 40, 150):
        ball = radius(coordinates(scan.grid), scan.grid.center, np.array([0.35, 0.5, 0.35]) * mm) < 1
        mask = as_tensor(replace(scan, data=np.asfortranarray(ball, np.uint8)))
        for count in (1, len(BRAIN.sequences)):
            keys = BRAIN.sequences[:count]
            work = partial(features_of, {key: inputs[key] for key in keys} | {"mask": mask})
            bench.note(
                f"ms for {count} sequence(s), {mm} mm",
                1000 * min(seconds_for(work, time.process_time) for _ in range(3)),
            )
