"""Small generated inputs, and ways to run the bundles."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import monai.bundle
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import torch
from lesionkit.imaging.brain_crop import CropBrainLesiond
from lesionkit.imaging.loading import LoadImagesd
from scipy import ndimage
from sklearn import metrics as sk

ROOT = Path(__file__).resolve().parents[1]
BUNDLES = ROOT / "bundles"
IDH, TUMOR_TYPE = "varivit_glioma_idh", "varivit_tumor_type"
STAGE1, STAGE2 = "vqvit_prostate_stage1", "vqvit_prostate_stage2"
BRAIN = ["flair", "t2", "t1", "t1c"]
STORED = ROOT / "tests/stored/format_1"
SMALL = {
    "manifest": STORED / "brain/idh.csv",
    **{"folds": 3, "epochs": 4, "precision": "fp32"},
    **{"voxel_mm": 8.0, "patch_size": 2, "width": 24, "heads": 2, "depth": 1},
}
"""Settings under which a brain bundle trains in a fraction of a second."""
INFERENCE_IDS = ("inference", "evaluation", "robustness", "explain")


def sample_data(*parts):
    if "LESIONKIT_SAMPLE_DATA" not in os.environ:
        pytest.skip("LESIONKIT_SAMPLE_DATA is not set")
    return Path(os.environ["LESIONKIT_SAMPLE_DATA"], *parts)


def config_files(bundle, run_id, overlays=()):
    configs = BUNDLES / bundle / "configs"
    files = [configs / ("inference.json" if run_id in INFERENCE_IDS else "train.json")]
    return [
        str(file) for file in files + [o if isinstance(o, Path) else configs / f"variants/{o}.yaml" for o in overlays]
    ]


def with_places(folder, settings):
    places = {"model_dir": folder / "models", "output_dir": folder / "eval", "device": "cpu", "report": False}
    return {name: str(value) if isinstance(value, Path) else value for name, value in (places | settings).items()}


def run(bundle, run_id, folder, overlays=None, **settings):
    """Run in this process, `tiny` by default, with the model in `folder`/models and the results in `folder`/eval."""
    overlays = ([] if run_id in INFERENCE_IDS else ["tiny"]) if overlays is None else overlays
    monai.bundle.run(run_id, config_file=config_files(bundle, run_id, overlays), **with_places(folder, settings))
    return folder


def refusal(*arguments, **settings):
    with pytest.raises(SystemExit) as stopped:
        run(*arguments, **settings)
    assert isinstance(stopped.value.code, str)
    return stopped.value.code


def command(bundle, run_id, folder, overlays=("tiny",), **settings):
    """The command line that a user would type."""
    options = [part for name, value in with_places(folder, settings).items() for part in (f"--{name}", str(value))]
    files = str(config_files(bundle, run_id, overlays))
    return [sys.executable, "-m", "monai.bundle", "run", run_id, "--config_file", files, *options]


def finished(arguments, **options):
    result = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, timeout=900, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result


def own_copy(pack, folder):
    """Other workers may be loading a shared pack, which writes Python's caches into it."""
    return shutil.copytree(pack, folder / pack.name, ignore=shutil.ignore_patterns("__pycache__"))


def table(path):
    return pd.read_csv(path, dtype={"case_id": str, "patient_id": str, "model": str}, float_precision="round_trip")


def metrics(folder):
    return json.loads((folder / "eval/metrics.json").read_text())


def record(folder):
    return json.loads((folder / "models/model.json").read_text())


def weights(folder):
    return torch.load(folder / "models/model.pt", weights_only=True)


def assert_same_weights(one, other):
    torch.testing.assert_close(one, other, rtol=0, atol=0)


def edited(manifest, path, change=lambda rows: rows):
    """A copy of `manifest` at `path`, with absolute paths, after `change`."""
    rows = pd.read_csv(manifest, dtype=str)
    for name in rows.columns.intersection([*BRAIN, "adc", "mask"]):
        rows[name] = [str(manifest.parent / cell) if isinstance(cell, str) else cell for cell in rows[name]]
    path.parent.mkdir(parents=True, exist_ok=True)
    change(rows).to_csv(path, index=False)
    return path


def save(path, data, affine=None):
    nib.save(nib.Nifti1Image(data, np.eye(4) if affine is None else affine), path)
    return str(path)


def positions(shape, affine):
    return nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


def small_brain(seed=0, shape=(40, 46, 36), center=(21.3, 20.6, 17.2), radius=6.0):
    """Four textured sequences on an empty background and a round mask, as arrays."""
    rng = np.random.default_rng(seed)
    voxels = positions(shape, np.eye(4))
    head = np.linalg.norm((voxels - np.array(shape) / 2) / (np.array(shape) / 2), axis=-1) < 1
    mask = np.linalg.norm(voxels - center, axis=-1) < radius
    arrays = {
        name: (head * (500 + 1500 * ndimage.gaussian_filter(rng.normal(size=shape), 1.5) + 300 * mask)).astype(np.int16)
        for name in BRAIN
    }
    return arrays | {"mask": mask.astype(np.uint8)}


def saved(folder, arrays, affine=None):
    folder.mkdir(parents=True, exist_ok=True)
    return {name: save(folder / f"{name}.nii.gz", data, affine) for name, data in arrays.items()}


def brain_crop(inputs, **settings):
    """With crops of 16, 24 and 32 mm, unless `settings` says otherwise."""
    settings = {"sizes": (16, 24, 32), "thresholds": (10, 20)} | settings
    result = CropBrainLesiond(BRAIN, **settings)(LoadImagesd(BRAIN)(inputs))
    return result["image"].as_tensor().float().numpy(), result["lesion"]


def scikit_learn_scores(rows, classes):
    labels, predictions = ([classes.index(name) for name in rows[column]] for column in ("label", "prediction"))
    probabilities, truth = rows[[f"p_{name}" for name in classes]].to_numpy(), np.eye(len(classes))[labels]
    binary = len(classes) == 2
    options = {"average": "binary" if binary else "macro", "zero_division": 0}
    specificities = [
        sk.recall_score(np.not_equal(labels, n), np.not_equal(predictions, n)) for n in range(len(classes))
    ]
    return {
        "auc": sk.roc_auc_score(labels, probabilities[:, 1]) if binary else sk.roc_auc_score(truth, probabilities),
        "f1": sk.f1_score(labels, predictions, **options),
        "mcc": sk.matthews_corrcoef(labels, predictions),
        "accuracy": sk.accuracy_score(labels, predictions),
        "sensitivity": sk.recall_score(labels, predictions, **options),
        "specificity": specificities[1] if binary else np.mean(specificities),
        "precision": sk.precision_score(labels, predictions, **options),
        "brier": sk.brier_score_loss(labels, probabilities[:, 1] if binary else probabilities),
    } | ({} if binary else {"kappa": sk.cohen_kappa_score(labels, predictions, weights="quadratic")})


def probabilities(folder):
    return table(folder / "eval/predictions.csv").set_index("case_id").filter(regex="^p_")


class NumpyGamma:
    """An augmentation that draws and counts on the host, neither of which a replayed graph would repeat."""

    crops = 0

    def __init__(self):
        self.generator = np.random.default_rng(0)
        NumpyGamma.crops = 0  # The forecast of a run's length had one of its own.

    def __call__(self, images):
        NumpyGamma.crops += len(images)
        return images ** self.generator.uniform(0.5, 2)
