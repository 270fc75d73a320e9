"""How often a model's input profile catches swapped inputs, and how often it doubts sound ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from lesionkit.bundle_folders import bundle_folder
from lesionkit.cohort.case import Case
from lesionkit.cohort.manifest import read_manifest
from lesionkit.spec.input_profile import Appearance, InputProfile
from lesionkit.workflows.assembly import Assembly
from lesionkit.workflows.entry import TRAIN, load_config

from tools.benchmarks.bench import Bench
from tools.benchmarks.cohorts import BRAIN, PROSTATE, Organ

_FOLDS, _SHUFFLES = 5, 10
_SWAPS = {BRAIN: [("t1", "t1c")], PROSTATE: [("t2", "adc"), ("point_lps", "point_ras")]}


def mixups(bench: Bench) -> None:
    """On the real cohorts given. Each case is judged by a profile of other patients."""
    for organ, swaps in _SWAPS.items():
        if not (manifest := getattr(bench, organ.name)):
            continue
        organ = organ._replace(sequences=[name for name in organ.sequences if name in pd.read_csv(manifest, nrows=0)])
        cases = read_manifest(manifest, organ.sequences, lambda row: None)
        sound = _appearances(bench, organ, cases)
        bench.note(f"share of {len(cases)} sound {organ.name} cases flagged", _flagged(organ, cases, sound, sound, ""))
        for one, other in swaps:
            names = {one: other, other: one}
            swapped = [replace(case, inputs={names.get(k, k): v for k, v in case.inputs.items()}) for case in cases]
            words = "LPS and RAS" if one.startswith("point") else f"{one} and {other}"
            caught = _flagged(organ, cases, sound, _appearances(bench, organ, swapped), words)
            bench.note(f"share flagged by name, or refused, with {words} swapped", caught)


def _appearances(bench: Bench, organ: Organ, cases: Sequence[Case]) -> dict[str, Appearance]:
    settings: dict = {"sequences": organ.sequences, "cache_dir": bench.work / "cache"}
    dataset = Assembly(load_config(bundle_folder(organ.bundle), TRAIN, **settings)).job().dataset(cases)
    dataset.prepare()
    return {case_id: facts["appearance"] for case_id, facts in dataset.facts.items()}


def _flagged(
    organ: Organ, cases: Sequence[Case], sound: dict[str, Appearance], judged: dict[str, Appearance], words: str
) -> float:
    flags, patients = [], sorted({case.patient_id for case in cases})
    for seed in range(_SHUFFLES):
        for tested in np.array_split(np.random.default_rng(seed).permutation(patients), _FOLDS):
            profile = InputProfile.fit(organ.sequences, [sound[c.case_id] for c in cases if c.patient_id not in tested])
            for case_id in (case.case_id for case in cases if case.patient_id in tested):
                doubts = profile.doubts(judged[case_id]) if profile and case_id in judged else []
                flags.append(case_id not in judged or any(words in doubt for doubt in doubts))
    return float(np.mean(flags))
