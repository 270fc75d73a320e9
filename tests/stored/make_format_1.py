"""How `format_1/` was made. Run it only in a checkout of 0.1.1 (commit 28fd3ec): `python make_format_1.py FOLDER`."""

import json
import shutil
import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import nibabel as nib
import numpy as np
import pandas as pd
import torch
from lesionkit.phantoms.cohort import write_phantoms
from lesionkit.shipping.pack import pack_bundle
from lesionkit.training.handlers import ShowProgress
from nibabel.processing import resample_from_to, resample_to_output

from tests.helpers import BRAIN, BUNDLES, IDH, STAGE1, STAGE2, TUMOR_TYPE, run

SMALL = {"precision": "fp32", "folds": 3, "epochs": 4}
SMALL_BRAIN = SMALL | {"voxel_mm": 8.0, "patch_size": 2, "width": 24, "heads": 2, "depth": 1}
SMALL_PROSTATE = SMALL | {"channels": [4, 8, 8], "codes": 8}
SETTINGS = {IDH: SMALL_BRAIN, TUMOR_TYPE: SMALL_BRAIN, STAGE1: SMALL_PROSTATE, STAGE2: SMALL_PROSTATE | {"width": 16}}
MANIFESTS = {IDH: "brain/idh.csv", TUMOR_TYPE: "brain/type.csv", STAGE1: "prostate/risk.csv"}
MANIFESTS[STAGE2] = MANIFESTS[STAGE1]


def save(image, path, scaled=True):
    data = image.get_fdata().clip(0)
    nib.save(nib.Nifti1Image((data * 255 / data.max() if scaled else data).astype(np.uint8), image.affine), path)
    return path.name


def write_scans(folder, scratch):
    """Phantoms on the crops' own grids. Nothing is interpolated, so a crop's checksum is the same on any CPU."""
    (folder / "brain").mkdir(parents=True)
    rows = pd.read_csv(write_phantoms(IDH, scratch / "brain", 12))
    for index, row in rows.iterrows():
        for name in (*BRAIN, "mask"):
            coarse = resample_to_output(nib.load(scratch / "brain" / row[name]), 8, order=0)
            rows.loc[index, name] = save(coarse, folder / f"brain/{index}_{name}.nii.gz", name != "mask")
    rows.to_csv(folder / MANIFESTS[IDH], index=False)
    rows.replace({"wildtype": "glioma", "mutant": "metastasis"}).to_csv(folder / MANIFESTS[TUMOR_TYPE], index=False)
    (folder / "prostate").mkdir()
    rows = pd.read_csv(write_phantoms(STAGE2, scratch / "prostate", 18)).drop(columns="mask")
    for index, row in rows.iterrows():
        point, affine = np.array(row["point_ras"].split(), float).round(), np.diag([2.0, 2, 3, 1])
        affine[:3, 3] = point - [27, 27, 6]
        rows.loc[index, "point_ras"] = "{:g} {:g} {:g}".format(*point)
        for name in ("t2", "adc"):
            box = resample_from_to(nib.load(scratch / "prostate" / row[name]), ((28, 28, 5), affine), order=1)
            rows.loc[index, name] = save(box, folder / f"prostate/{index}_{name}.nii.gz")
    rows.to_csv(folder / MANIFESTS[STAGE2], index=False)


def interrupted(part, *arguments, **settings):
    report = ShowProgress._report

    def stop(self, trainer):
        if (self.name, trainer.state.epoch) == (part, 3):
            raise KeyboardInterrupt
        report(self, trainer)

    with patch.object(ShowProgress, "_report", stop), suppress(KeyboardInterrupt):
        run(*arguments, checkpoint_seconds=0, **settings)


def main(folder, scratch):
    torch.set_num_threads(1)
    write_scans(folder, scratch)
    commands = {}

    def store(name, bundle, run_id, stop_in=None):
        settings = SETTINGS[bundle] | {"manifest": folder / MANIFESTS[bundle]}
        settings |= {"stage1_dir": folder / STAGE1 / "models"} if bundle == STAGE2 else {}
        commands[name] = {
            "bundle": bundle,
            "run_id": run_id,
            "manifest": MANIFESTS[bundle],
            "settings": SETTINGS[bundle],
        }
        finished = folder / name
        if stop_in:
            interrupted(stop_in, bundle, run_id, folder / name, **settings)
            finished = shutil.copytree(folder / name, scratch / name)
        run(bundle, run_id, finished, **settings)
        predict(name, bundle, finished / "models")
        if stop_in:
            records = {file.parent.name: json.loads(file.read_text()) for file in finished.rglob("model.json")}
            losses = {part: [e["train_loss"] for e in one["training"]["history"]] for part, one in records.items()}
            (folder / name / "losses.json").write_text(json.dumps(losses, indent=2))
            shutil.copy(finished / "eval/splits.csv", folder / name)

    def predict(name, bundle, models):
        run(bundle, "inference", scratch / "predicted", manifest=folder / MANIFESTS[bundle], model_dir=models)
        shutil.move(scratch / "predicted/eval/predictions.csv", folder / name / "expected.csv")

    for bundle in SETTINGS:
        store(bundle, bundle, "training")
    store("study", IDH, "cross_validation")
    store("interrupted_training", IDH, "training", stop_in="fold_0")
    store("interrupted_study", IDH, "cross_validation", stop_in="fold_1")
    packed = pack_bundle(IDH, scratch / "pack", folder / "study/models")
    shutil.copytree(packed / "models", folder / "packed/models", ignore=shutil.ignore_patterns("*.ts"))
    predict("packed", IDH, folder / "packed/models")
    commands["packed"] = {"bundle": IDH, "manifest": MANIFESTS[IDH]}
    (folder / "commands.json").write_text(json.dumps(commands, indent=2))
    with zipfile.ZipFile(folder / "bundles.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted([*BUNDLES.glob("v*/configs/*.json"), *BUNDLES.glob("v*/scripts/*.py")]):
            archive.write(file, file.relative_to(BUNDLES))
    for logs in list(folder.rglob("tensorboard")):
        shutil.rmtree(logs)
    for lock in folder.rglob(".lock"):
        lock.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).absolute(), Path(scratch))
