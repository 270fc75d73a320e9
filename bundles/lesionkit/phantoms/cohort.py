"""Writing a cohort of phantoms with its manifest."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from lesionkit.bundle_folders import IDH, STAGE1, STAGE2, TUMOR_TYPE
from lesionkit.errors import UserError, choice
from lesionkit.files import write_csv
from lesionkit.parallel import on_all_cores
from lesionkit.phantoms import brain, prostate
from tqdm import tqdm

CLASSES = {
    IDH: ("wildtype", "mutant"),
    TUMOR_TYPE: ("glioma", "metastasis"),
    STAGE1: ("low", "medium", "high"),
    STAGE2: ("low", "medium", "high"),
}


def write_phantoms(bundle: str, folder: Path, cases: int = 60, seed: int = 0, classes: Sequence[str] = ()) -> Path:
    """Returns the manifest. Classes, sizes and the two domains are balanced against each other."""
    of_prostate = "prostate" in choice("The bundle", bundle, CLASSES)
    looks = prostate.LESIONS if of_prostate else brain.LAYERS
    classes = [choice("A phantom's class", name, looks) for name in classes or CLASSES[bundle]]
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not empty. Phantoms go in a new folder.")
    patients: dict[int, list[int]] = {}
    for number in range(cases):  # Every seventh prostate lesion joins the patient before it.
        patients.setdefault(number - (of_prostate and number % 7 == 6), []).append(number)

    outcomes = on_all_cores(partial(_write_patient, folder, of_prostate, classes, seed), list(patients.values()))
    written = tqdm(outcomes, "Writing phantoms", len(patients), unit="patient", disable=None)
    write_csv(folder / "manifest.csv", pd.DataFrame([row for patient in written for row in patient]))
    return folder / "manifest.csv"


def _write_patient(
    folder: Path, of_prostate: bool, classes: Sequence[str], seed: int, numbers: list[int]
) -> list[dict[str, object]]:
    names = [f"phantom{seed}_{number:04d}" for number in numbers]
    labels = [classes[number % len(classes)] for number in numbers]
    rng, turn = np.random.default_rng([seed, numbers[0]]), numbers[0] // len(classes)
    lesions: list[dict[str, object]] = [{}]
    if of_prostate:
        paths, centers = prostate.write_prostate(folder / names[0], labels, rng)
        lesions = [{"point_ras": "{:.2f} {:.2f} {:.2f}".format(*center)} for center in centers]
    else:
        paths = brain.write_brain(folder / names[0], labels[0], turn % 3, rng)
    files = {name: path.relative_to(folder).as_posix() for name, path in paths.items()}
    return [
        {"case_id": name, "patient_id": names[0], **files, **lesion, "label": label, "domain": ("1.5T", "3T")[turn % 2]}
        for name, label, lesion in zip(names, labels, lesions, strict=True)
    ]
