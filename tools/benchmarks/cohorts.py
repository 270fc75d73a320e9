"""The cases and models that the benchmarks run on."""

import shutil
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from lesionkit.bundle_folders import IDH, STAGE2
from lesionkit.cohort.case import Case
from lesionkit.cohort.manifest import read_manifest
from lesionkit.files import write_csv
from lesionkit.models import holds_model
from lesionkit.phantoms.cohort import write_phantoms

from tools.benchmarks.bench import Bench

PAPER_COHORT = 1856


class Organ(NamedTuple):
    name: str
    bundle: str
    sequences: Sequence[str]


BRAIN, PROSTATE = Organ("brain", IDH, ("flair", "t2", "t1", "t1c")), Organ("prostate", STAGE2, ("t2", "adc"))


def phantoms(bench: Bench, bundle: str, count: int) -> Path:
    manifest = bench.work / f"phantoms_{bundle}_{count}" / "manifest.csv"
    if not manifest.exists():
        shutil.rmtree(manifest.parent, ignore_errors=True)
        write_phantoms(bundle, manifest.parent, count, seed=7)
    return manifest


def sample(bench: Bench, organ: Organ) -> list[Case]:
    """The real cases that were given, or else phantoms."""
    manifest = getattr(bench, organ.name) or phantoms(bench, organ.bundle, 9)
    return read_manifest(manifest, organ.sequences, lambda row: None)


def linked(bench: Bench, organ: Organ, cases: Sequence[Case], count: int, classes: Sequence[str] = ()) -> Path:
    """A manifest of `count` cases that repeat `cases`. Each is a folder of links, so no two share a cache entry."""
    folder, rows = bench.work / f"{count} of {len(cases)} {organ.name} cases", []
    shutil.rmtree(folder, ignore_errors=True)
    for number, case in enumerate(islice(cycle(cases), count)):
        row = {"case_id": f"case{number}", "patient_id": case.patient_id, **case.inputs}
        (folder / row["case_id"]).mkdir(parents=True)
        for name in case.inputs.keys() & {*organ.sequences, "mask"}:
            source = Path(row[name])
            suffix = "" if source.is_dir() else ".nii.gz" if source.suffix == ".gz" else source.suffix
            row[name] = str(folder / row["case_id"] / f"{name}{suffix}")
            Path(row[name]).symlink_to(source)
        rows.append(row | ({"label": classes[number % len(classes)]} if classes else {}))
    write_csv(folder / "manifest.csv", pd.DataFrame(rows))
    return folder / "manifest.csv"


def model_dir(bench: Bench, organ: Organ) -> Path:
    """A full-size network that is barely trained, as the weights do not change the time."""
    folder = bench.work / f"{organ.name} model"
    if not holds_model(folder / "models"):
        settings: dict = {"epochs": 1, "folds": 3, "batch_size": 2, "report": False}
        settings |= {"uses_stage1": False} if organ is PROSTATE else {}
        bench.run(folder.name, organ.bundle, "training", manifest=phantoms(bench, organ.bundle, 9), **settings)
    return folder / "models"
