"""Writing a cohort of phantoms with its manifest."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from lesionkit.errors import UserError, choice
from lesionkit.files import write_csv
from lesionkit.imaging.dataset import in_threads
from lesionkit.phantoms import brain

CLASSES = {
    "varivit_glioma_idh": ("wildtype", "mutant"),
    "varivit_tumor_type": ("glioma", "metastasis"),
}


def write_phantoms(
    bundle: str, folder: Path, cases: int = 60, seed: int = 0, classes: Sequence[str] = (), voxel_mm: float = 2.0
) -> Path:
    """Returns the manifest. Classes, sizes and the two domains are balanced against each other."""
    choice("The bundle", bundle, CLASSES)
    classes = [choice("A phantom's class", name, brain.LAYERS) for name in classes or CLASSES[bundle]]
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not empty. Phantoms go in a new folder.")

    def row(number: int) -> dict[str, str]:
        case_id, label, turn = f"phantom{seed}_{number:04d}", classes[number % len(classes)], number // len(classes)
        rng = np.random.default_rng([seed, number])
        paths = brain.write_brain(folder / case_id, label, turn % 3, rng, voxel_mm)
        files = {name: path.relative_to(folder).as_posix() for name, path in paths.items()}
        return {"case_id": case_id, "patient_id": case_id, **files, "label": label, "domain": ("1.5T", "3T")[turn % 2]}

    rows = list(tqdm(in_threads(row, range(cases)), "Writing phantoms", cases, unit="case", delay=1))
    write_csv(folder / "manifest.csv", pd.DataFrame(rows))
    return folder / "manifest.csv"
