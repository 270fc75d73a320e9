import json
import os
import re
import shutil
import sys
import zipfile

import monai.bundle
import numpy as np
import onnxruntime
import pytest
import torch
from lesionkit import Predictor
from lesionkit.cohort.patients import patient_hash
from lesionkit.errors import UserError
from lesionkit.shipping.pack import pack_bundle
from lesionkit.shipping.verify import verify_bundle

from tests.helpers import (
    IDH,
    ROOT,
    STAGE1,
    STAGE2,
    TUMOR_TYPE,
    edited,
    finished,
    metrics,
    own_copy,
    probabilities,
    run,
    sample_data,
    table,
)


@pytest.fixture(scope="session")
def packed(once, trained, studied):
    def folder(name):
        bundle, model, flips = (IDH, studied, True) if name == "ensemble" else (name, trained(name), False)
        return (
            once(
                f"packed {name}", lambda to: pack_bundle(bundle, to, model / "models", flip_averaging=flips, onnx=True)
            )
            / bundle
        )

    return folder


def through_every_interface(folder, manifest, workflow_type):
    """Probabilities for the manifest's cases, by interface."""
    predictor, cases = Predictor(folder, device="cpu"), table(manifest).to_dict("records")
    loaded = monai.bundle.load(folder.name, bundle_dir=folder.parent, workflow_type=workflow_type, device="cpu").eval()
    session = onnxruntime.InferenceSession(folder / "models/model.onnx")
    networks = {
        "load": loaded,
        "TorchScript": torch.jit.load(folder / "models/model.ts"),
        "ONNX": lambda image: torch.from_numpy(session.run(None, {"image": image.numpy()})[0]),
    }
    images = [predictor.preprocessing(case)["image"].as_tensor()[None] for case in cases]
    with torch.no_grad():
        found = {
            name: torch.cat([network(image) for image in images]).softmax(dim=1) for name, network in networks.items()
        }
    return found | {"Python": [list(answer["probabilities"].values()) for answer in predictor.predict_many(cases)]}


@pytest.mark.parametrize("name", [IDH, TUMOR_TYPE, STAGE2, "ensemble"])
def test_every_interface_gives_the_runners_probabilities(tmp_path, packed, trained, studied, phantoms, name):
    ensemble, folder = name == "ensemble", packed(name)
    manifest = edited(phantoms(folder.name, 1), tmp_path / "cases.csv", lambda rows: rows[:6])  # All three crop sizes.
    model_dir = (studied if ensemble else trained(name)) / "models"
    expected = probabilities(
        run(folder.name, "inference", tmp_path, manifest=manifest, model_dir=model_dir, flip_averaging=ensemble)
    )
    for interface, found in through_every_interface(folder, manifest, "inference" if ensemble else "train").items():
        np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=interface)


def test_the_full_size_network_trains_on_real_scans_and_agrees_in_every_interface(tmp_path, monkeypatch):
    archive = shutil.make_archive  # Three files of these weights take long to deflate, and nothing here reads the zip.
    monkeypatch.setattr(shutil, "make_archive", lambda name, _, *contents: archive(name, "tar", *contents))
    manifest = edited(sample_data("brain/idh.csv"), tmp_path / "cases.csv")
    run(IDH, "training", tmp_path, [], manifest=manifest, folds=3, epochs=1)
    manifest = edited(manifest, tmp_path / "three.csv", lambda rows: rows[:3])
    expected = probabilities(run(IDH, "inference", tmp_path, manifest=manifest))
    folder = pack_bundle(IDH, tmp_path / "packed", tmp_path / "models", onnx=True)
    for interface, found in through_every_interface(folder, manifest, "train").items():
        np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=interface)


@pytest.mark.parametrize("name", [IDH, STAGE1, STAGE2, "ensemble"])
def test_a_packed_bundle_holds_no_patient_path_or_log(packed, shared, name):
    folder = packed(name)
    private = [
        b"phantom0_",
        patient_hash("phantom0_0002").encode(),
        str(ROOT).encode(),
        str(shared).encode(),
        sys.prefix.encode(),
    ]
    with zipfile.ZipFile(folder.with_suffix(".zip")) as archive:
        files = [entry for entry in archive.namelist() if not entry.endswith("/")]
        assert {
            f"{folder.name}/{file}" for file in ("models/model.ts", "lesionkit/models.py", "large_files.yml")
        } < set(files)
        assert [file for file in files if re.search(r"__pycache__|/eval/|\.csv|run\.json|\.lock", file)] == []
        assert [file for file in files if any(text in archive.read(file) for text in private)] == []


def test_the_model_card_and_configs_are_those_of_the_run(packed, trained):
    folder = packed(STAGE2)
    assert f"| brier | {metrics(trained(STAGE2))['brier']:.4f}".rstrip("0") in (folder / "docs/README.md").read_text()
    assert json.loads((folder / "configs/train.json").read_text())["channels"] == [8, 16, 32]


def test_a_packed_bundle_passes_the_zoos_checks_with_its_own_library(packed, tmp_path, capfd):
    with pytest.raises(SystemExit) as stopped:
        verify_bundle(own_copy(packed(STAGE2), tmp_path), sample_data("meta_schema_20240725.json"))
    assert (stopped.value.code, capfd.readouterr().out.count("ok       ")) == (0, 7)


@pytest.mark.parametrize("name", [IDH, STAGE1])
def test_the_other_networks_pass_them_too(packed, tmp_path, monkeypatch, capsys, name):
    folder = own_copy(packed(name), tmp_path).resolve()
    monkeypatch.setattr("lesionkit.__file__", str(folder / "lesionkit/__init__.py"))  # So it starts no new process.
    verify_bundle(folder, sample_data("meta_schema_20240725.json"))
    assert capsys.readouterr().out.count("ok       ") == 7


def test_verify_fails_a_bundle_with_no_weights(tmp_path, capfd):
    (tmp_path / "schema.json").write_text("{}")
    folder = pack_bundle(TUMOR_TYPE, tmp_path)
    with pytest.raises(SystemExit) as stopped:
        verify_bundle(folder, tmp_path / "schema.json")
    assert stopped.value.code == 1
    assert "FAILED   files: missing models/model.pt" in capfd.readouterr().out
    with pytest.raises(UserError, match="already exists"):
        pack_bundle(TUMOR_TYPE, tmp_path)


def test_a_packed_bundle_trains_and_predicts_with_its_own_library(tmp_path, packed, phantoms):
    folder = packed(IDH)
    script = f"""
import sys, monai.bundle
sys.path[:] = [path for path in sys.path if path != {str(ROOT / "bundles")!r}]
for run_id, name, more in (("training", "train", {{"epochs": 1}}), ("inference", "inference", {{}})):
    monai.bundle.run(run_id, config_file={str(folder)!r} + f"/configs/{{name}}.json", manifest={str(phantoms())!r},
                     model_dir="models", output_dir="eval", **more)
print(sys.modules["lesionkit"].__file__)
"""
    printed = finished([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": ""}).stdout
    assert printed.splitlines()[-1] == str(folder / "lesionkit/__init__.py")
    assert len(probabilities(tmp_path)) == 48


def test_all_four_bundles_load_in_one_process_with_their_own_code(trained):
    predictors = [Predictor(name, model_dir=trained(name) / "models") for name in (IDH, TUMOR_TYPE, STAGE1, STAGE2)]
    names = [type(predictor.network).__name__ for predictor in predictors]
    assert names == ["IdhClassifier", "TumorTypeClassifier", "PairedVqVae", "CodeTransformer"]
    assert next(predictors[0].predict_many([{"flair": "gone.nii"}]))["message"] == "flair: gone.nii does not exist"


def test_the_wheel_carries_the_library_and_the_four_bundles(tmp_path):
    finished([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT])
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    finished([sys.executable, "-m", "lesionkit", "pack", STAGE2, tmp_path / "copy"], cwd=tmp_path / "site")
    assert sorted(path.name for path in (tmp_path / "site/lesionkit/bundles").iterdir()) == [
        IDH,
        TUMOR_TYPE,
        STAGE1,
        STAGE2,
    ]
    assert (tmp_path / "copy" / STAGE2 / "lesionkit/report/templates/page.html").is_file()
    assert not (tmp_path / "copy" / STAGE2 / "lesionkit/bundles").exists()
