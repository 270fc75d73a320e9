"""What 0.1.1 wrote. If one of these fails, users' files no longer open: write a migration, and leave `format_1/` be."""

import json
import shutil
import sys

import numpy as np
import pytest
from lesionkit.shipping.pack import pack_bundle

from tests.helpers import IDH, STAGE1, STAGE2, STORED, TUMOR_TYPE, edited, finished, metrics, refusal, run, table

COMMANDS = json.loads((STORED / "commands.json").read_text())


def again(stored, name, run_id=None, act=run, **more):
    """The command that made `name`, or another run id on its manifest and folders."""
    command = COMMANDS[name]
    settings = {"manifest": stored / command["manifest"]} | ({} if run_id else command["settings"]) | more
    return act(command["bundle"], run_id or command["run_id"], stored / name, **settings)


def assert_predicts_as_it_did(folder, expected):
    found, expected = table(folder / "eval/predictions.csv"), table(expected)
    numbers = expected.filter(regex="^(p_|mse_|disagreement)").columns
    assert len(numbers) >= 2
    np.testing.assert_allclose(found[numbers], expected[numbers], rtol=0, atol=1e-6)
    assert found.filter(["case_id", "prediction"]).equals(expected.filter(["case_id", "prediction"]))


@pytest.mark.parametrize("name", [IDH, TUMOR_TYPE, STAGE1, STAGE2, "study", "packed"])
def test_a_stored_model_predicts_as_it_did(stored, name):
    assert_predicts_as_it_did(again(stored, name, "inference"), STORED / name / "expected.csv")


@pytest.mark.parametrize("name", ["interrupted_training", "interrupted_study"])
def test_an_interrupted_run_resumes_as_it_would_have(stored, name, capsys):
    folder = again(stored, name)
    assert "Resuming after epoch 2" in capsys.readouterr().out
    assert table(folder / "eval/splits.csv").equals(table(folder / "splits.csv"))
    for part, losses in json.loads((folder / "losses.json").read_text()).items():
        (file,) = folder.rglob(f"{part}/model.json")
        history = json.loads(file.read_text())["training"]["history"]
        assert [epoch["train_loss"] for epoch in history] == pytest.approx(losses, rel=1e-3)


def test_a_finished_study_is_not_trained_again_and_scores_as_it_did(stored, capsys):
    folder = again(stored, "study", report=True)
    assert capsys.readouterr().out.count("Skipping fold_") == 3
    assert metrics(folder)["auc"] == metrics(STORED / "study")["auc"]
    assert_predicts_as_it_did(folder, STORED / "study/eval/predictions.csv")


def test_a_stored_model_still_knows_its_patients_and_splits(stored):
    tested = table(STORED / STAGE1 / "eval/splits.csv")
    assert metrics(again(stored, STAGE1, "evaluation"))["cases_seen_in_training"] == (tested["split"] != "test").sum()
    more = {"stage1_dir": stored / STAGE1 / "models", "overwrite": True}
    assert table(again(stored, STAGE2, seed=5, **more) / "eval/splits.csv").equals(tested)
    assert "was trained on the patients of" in again(stored, STAGE2, act=refusal, fold=1, **more)


def test_a_pack_of_0_1_1_is_served_by_todays_library(stored):
    """With the configs and scripts that it shipped with, and so in a process that has not imported today's."""
    shutil.unpack_archive(stored / "bundles.zip", stored)
    names = [IDH, TUMOR_TYPE, STAGE1, STAGE2]
    cases = {
        name: table(edited(stored / COMMANDS[name]["manifest"], stored / "one.csv")).iloc[0].to_dict() for name in names
    }
    script = """
import json, sys, lesionkit
for name, case in json.loads(sys.argv[1]).items():
    print(json.dumps(list(lesionkit.Predictor(name).predict(case).get("probabilities", {}).values())))
"""
    printed = finished([sys.executable, "-c", script, json.dumps(cases)], cwd=stored).stdout.splitlines()
    for name, line in zip(names, printed[-4:], strict=True):
        expected = table(STORED / name / "expected.csv").filter(regex="^p_").iloc[0]
        assert json.loads(line) == pytest.approx(list(expected), abs=1e-6)


@pytest.mark.parametrize("name", [STAGE2, "study"])
def test_a_stored_model_packs_with_its_scores(stored, tmp_path, name):
    packed = pack_bundle(COMMANDS[name]["bundle"], tmp_path, stored / name / "models")
    published = json.loads((packed / "configs/metadata.json").read_text())["eval_metrics"]
    assert published["auc"] == pytest.approx(metrics(STORED / name)["auc"], abs=1e-4)
    folder = again(stored, name, "inference", model_dir=packed / "models")
    assert_predicts_as_it_did(folder, STORED / name / "expected.csv")
