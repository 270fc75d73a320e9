"""The `features` overlay, through the runner."""

import shutil

import nibabel as nib
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from lesionkit import Predictor
from lesionkit.augmentation.perturbations import Perturbation
from lesionkit.errors import UserError
from lesionkit.networks.slice_encoder import SliceEncoder
from lesionkit.shipping.pack import pack_bundle
from lesionkit.shipping.verify import Checks

from tests.features.encoders import timm_folder
from tests.helpers import IDH, STAGE2, TUMOR_TYPE, edited, metrics, probabilities, refusal, run, table

FEATURES = ["features"]


def with_covariates(rows):
    t1c = rows["t1c"].mask(rows.index % 7 == 3)
    return rows.assign(age=40 + rows.index * 7 % 30, sex=np.where(rows.index % 3, "F", "M"), t1c=t1c)


def study(folder, manifest, encoder):
    own = {"covariates": ["age", "sex"], "optional_sequences": ["t1c"], "folds": 3}
    return run(IDH, "cross_validation", folder, FEATURES, manifest=manifest, encoder=encoder, report=True, **own)


@pytest.fixture(scope="module")
def fitted(once, phantoms):
    def make(folder):
        timm_folder(folder / "encoder")
        study(folder, edited(phantoms(), folder / "cases.csv", with_covariates), folder / "encoder")

    return once("features", make)


def test_it_learns_and_trains_on_every_patient_outside_the_test(fitted):
    assert metrics(fitted)["auc"] > 0.9
    assert set(table(fitted / "eval/splits.csv")["split"]) == {"train", "test"}


@pytest.mark.parametrize("bundle", [TUMOR_TYPE, STAGE2])
def test_the_other_bundles_learn_with_no_encoder_and_no_stage_1(tmp_path, phantoms, bundle):
    run(
        bundle,
        "training",
        tmp_path,
        FEATURES,
        manifest=phantoms(bundle, int(bundle == TUMOR_TYPE)),
        encoder="none",
        folds=3,
    )
    assert metrics(tmp_path)["auc"] > 0.8


def test_a_test_folds_labels_change_nothing_in_it_and_nothing_is_encoded_again(tmp_path, fitted, monkeypatch):
    folds = table(fitted / "eval/predictions.csv")["fold"]

    def flipped(rows):
        other = rows["label"].map({"mutant": "wildtype", "wildtype": "mutant"})
        return rows.assign(fold=folds, label=rows["label"].mask(folds == 0, other))

    monkeypatch.setattr(SliceEncoder, "forward", None)
    study(tmp_path, edited(fitted / "cases.csv", tmp_path / "cases.csv", flipped), fitted / "encoder")
    same = np.isclose(probabilities(tmp_path), probabilities(fitted), rtol=0, atol=1e-7).all(axis=1)
    assert same.tolist() == (folds == 0).tolist()


def test_every_interface_gives_the_runners_probabilities_without_the_encoders_folder(tmp_path, fitted):
    manifest = edited(fitted / "cases.csv", tmp_path / "cases.csv", lambda rows: rows[2:5].assign(age=[None, 50, 61]))
    expected = probabilities(run(IDH, "inference", tmp_path, manifest=manifest, model_dir=fitted / "models"))
    packed = pack_bundle(IDH, tmp_path / "dist", fitted / "models", onnx=True)
    assert str(fitted) not in (packed / "models/model.json").read_text() + (packed / "configs/train.json").read_text()
    predictor, script = Predictor(packed), torch.jit.load(packed / "models/model.ts")
    session = onnxruntime.InferenceSession(packed / "models/model.onnx")
    cases = table(manifest).replace({np.nan: None}).to_dict("records")
    prepared = [predictor.preprocessing(case) for case in cases]
    inputs = {name: torch.stack([torch.as_tensor(one[name]) for one in prepared]) for name in ("image", "covariates")}
    logits = [script(*inputs.values()), torch.tensor(session.run(None, {k: v.numpy() for k, v in inputs.items()})[0])]
    for found in logits:
        np.testing.assert_allclose(found.detach().softmax(dim=1), expected, atol=1e-4)
    np.testing.assert_allclose(pd.DataFrame(predictor.predict(c)["probabilities"] for c in cases), expected, atol=1e-5)
    checks = Checks(packed, None, tmp_path)
    for check in (checks.files, checks.shapes, checks.properties):
        check()


def test_the_pushes_add_up_to_the_answer_and_the_map_lies_on_the_lesion(tmp_path, fitted):
    manifest = edited(fitted / "cases.csv", tmp_path / "cases.csv", lambda rows: rows[2:4])
    own = {"manifest": manifest, "model_dir": fitted / "models/fold_0"}
    answers = np.log(probabilities(run(IDH, "inference", tmp_path, **own)))
    pushes = table(run(IDH, "explain", tmp_path, **own) / "eval/attention/measurements.csv")
    bias = torch.load(fitted / "models/fold_0/model.pt")["head.bias"].diff().item()
    total = pushes.groupby("case_id")["towards_mutant"].sum() + bias
    np.testing.assert_allclose(total, answers["p_mutant"] - answers["p_wildtype"], atol=1e-3)
    assert {"age", "sex", "t2: appearance to the encoder", "shape: volume"} <= set(pushes["measurement"])
    for case in table(manifest).itertuples():
        heat = nib.load(tmp_path / f"eval/attention/{case.case_id}.nii.gz").get_fdata()
        assert nib.load(case.mask).get_fdata().flat[heat.argmax()] > 0


def test_a_model_keeps_to_masks_or_to_points(tmp_path, fitted):
    case = table(fitted / "cases.csv").iloc[0].to_dict()
    mask = nib.load(case["mask"])
    center = nib.affines.apply_affine(mask.affine, np.argwhere(mask.get_fdata()).mean(axis=0))
    point = {"mask": None, "point_ras": " ".join(map(str, center))}
    with pytest.raises(UserError, match="trained on masks"):
        Predictor(IDH, model_dir=fitted / "models").predict(case | point)
    mixed = edited(
        fitted / "cases.csv", tmp_path / "cases.csv", lambda rows: pd.concat([pd.DataFrame([case | point]), rows[1:12]])
    )
    run(IDH, "training", tmp_path, FEATURES, manifest=mixed, encoder="none", optional_sequences=["t1c"], folds=3)
    assert "only the centre of every lesion" in "".join(metrics(tmp_path)["warnings"])
    by_mask, by_point = Predictor(IDH, model_dir=tmp_path / "models").predict_many([case, case | point])
    assert by_mask["probabilities"] == pytest.approx(by_point["probabilities"], abs=0.01)


def test_robustness_perturbs_the_measurements_too(tmp_path, monkeypatch, phantoms):
    own = {"manifest": edited(phantoms(), tmp_path / "cases.csv", lambda rows: rows[:12]), "workers": 1}
    only = [Perturbation("gaussian", level, 0, 1.0) for level in (0, 30)]
    monkeypatch.setattr("lesionkit.evaluation.robustness.all_perturbations", lambda *_: only)
    run(IDH, "training", tmp_path, FEATURES, encoder="none", folds=3, test_robustness=True, **own)
    by_level = table(tmp_path / "models/test_perturbed.csv").pivot(index="case_id", columns="level", values="p_mutant")
    moved = by_level.sub(probabilities(tmp_path)["p_mutant"], axis=0).abs().max()
    assert moved[0] < 0.02 < 0.1 < moved[30]
    assert len(table(run(IDH, "robustness", tmp_path, **own) / "eval/predictions.csv")) == 12


def test_flips_are_refused_as_they_would_scramble_the_measurements(tmp_path, fitted):
    own = {"manifest": fitted / "cases.csv", "model_dir": shutil.copytree(fitted / "models", tmp_path / "copy")}
    assert "flip_averaging does not apply" in refusal(IDH, "inference", tmp_path, flip_averaging=True, **own)
    assert "with flip_averaging" in refusal(IDH, "training", tmp_path, FEATURES, flip_averaging=True, **own)


def test_a_missing_encoder_is_refused_before_any_scan_is_read(tmp_path, phantoms):
    own = {"manifest": phantoms(), "encoder": tmp_path / "nothing", "cache_dir": tmp_path / "cache"}
    assert "--encoder none" in refusal(IDH, "training", tmp_path, FEATURES, **own)
    assert not (tmp_path / "cache").exists()
