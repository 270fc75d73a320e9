"""One case's features on one core, beside PyRadiomics."""

import subprocess
import time
from functools import partial
from pathlib import Path

import pandas as pd
import torch
from lesionkit.cohort.case import Case
from lesionkit.compute.cpu_kernels import fast_kernels
from lesionkit.files import write_csv
from lesionkit.imaging.features.crop import CropForFeaturesd
from lesionkit.imaging.loading import LoadImagesd
from lesionkit.imaging.prepare.step import Prepared
from lesionkit.learners.features.pretrained import load_encoder
from lesionkit.networks.feature_input import pictures_in
from lesionkit.networks.slice_encoder import SliceEncoder

from tools.benchmarks.bench import Bench, seconds_for
from tools.benchmarks.cohorts import BRAIN, sample
from tools.benchmarks.preparing import one_core

SEQUENCES = ("flair", "t1", "t1c")
_CASES = 12


@torch.no_grad()
def features_of(inputs: dict, encoder: SliceEncoder | None = None) -> object:
    """From the files, with the test of alignment."""
    keys = [key for key in BRAIN.sequences if key in inputs]
    image = CropForFeaturesd(keys)(Prepared(keys)(LoadImagesd(keys)(inputs)))["image"].as_tensor().float()
    with fast_kernels(image.device):
        return encoder(*pictures_in(image[None])) if encoder else image


def _inputs(case: Case) -> dict[str, str]:
    return {key: case.inputs[key] for key in (*SEQUENCES, "mask")}


@one_core()
def measuring(bench: Bench) -> None:
    """Three sequences. PyRadiomics takes its 107 features of each, with no filters. Each is the best of three."""
    cases = sample(bench, BRAIN._replace(sequences=SEQUENCES))[:_CASES]
    write_csv(table := bench.work / "measured.csv", pd.DataFrame({"case_id": c.case_id, **_inputs(c)} for c in cases))
    for name, encoder in (("without", None), ("with", load_encoder())):
        works = [partial(features_of, _inputs(case), encoder) for case in cases]
        seconds = sum(min(seconds_for(work, time.process_time) for _ in range(3)) for work in works)
        bench.note(f"s for a case's features, {name} the encoder", seconds / len(cases))
    if python := bench.trial.radiomics_python:
        script, out = Path(__file__).with_name("radiomics_features.py"), bench.work / "radiomics.csv"
        commands = [[python, str(script), str(table), sequence, str(out), "--plain"] for sequence in SEQUENCES]
        seconds = sum(min(float(subprocess.check_output(one)) for _ in range(3)) for one in commands)
        bench.note("s for a case's features, PyRadiomics", seconds / len(cases))
