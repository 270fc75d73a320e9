"""Damage, kills and second runs in `model_dir`."""

import json
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from lesionkit.errors import UserError
from lesionkit.models import find_model
from lesionkit.shipping.pack import pack_bundle
from lesionkit.workflows import training as training_workflow

from tests.helpers import (
    IDH,
    SMALL,
    STAGE1,
    STAGE2,
    assert_same_weights,
    command,
    metrics,
    probabilities,
    refusal,
    run,
    weights,
)

OTHER = SMALL | {"epochs": 3, "overwrite": True}


@pytest.fixture
def study(once, tmp_path):
    made = once("small study", lambda folder: run(IDH, "cross_validation", folder, **SMALL))
    return shutil.copytree(made, tmp_path / "study")


def served(folder):
    model = find_model(folder / "models")
    model.network()
    return model.name, (model.scores() or {}).get("auc")


def cut(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])


def test_the_old_study_serves_until_the_new_one_is_complete(study, interrupt, capsys):
    before = served(study)
    interrupt(2, IDH, "cross_validation", study, part="fold_1", **OTHER | {"folds": 4})
    assert served(study) == before
    run(IDH, "cross_validation", study, **OTHER | {"folds": 4})
    assert "Skipping fold_0" in capsys.readouterr().out
    assert served(study) == (metrics(study)["model"], metrics(study)["auc"])
    run(IDH, "cross_validation", study, **OTHER)
    assert sorted(path.name for path in (study / "models").iterdir() if path.is_dir()) == ["fold_0", "fold_1", "fold_2"]


@pytest.mark.parametrize("run_id", ["cross_validation", "training"])
def test_a_training_that_diverges_leaves_the_old_model(tmp_path, run_id):
    before = served(run(IDH, run_id, tmp_path, **SMALL))
    (tmp_path / "explode.yaml").write_text("schedule: \"$lambda update, updates: 1 if update < 2 else float('nan')\"")
    assert "became NaN" in refusal(IDH, run_id, tmp_path, [tmp_path / "explode.yaml", "tiny"], **SMALL, overwrite=True)
    assert served(tmp_path) == before


@pytest.mark.parametrize("moves", range(0, 130, 25))
def test_a_kill_between_any_two_moves_leaves_one_whole_study(study, monkeypatch, moves):
    before, rename, made = served(study), Path.rename, []

    def dying(source, target):
        made.append(source)
        if len(made) > moves:
            raise KeyboardInterrupt
        return rename(source, target)

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Path, "rename", dying)
        run(IDH, "cross_validation", study, **OTHER)
    found = served(study)
    assert found == before or found == (metrics(study)["model"], metrics(study)["auc"])
    run(IDH, "cross_validation", study, **OTHER)
    assert served(study) == (metrics(study)["model"], metrics(study)["auc"]) != before
    assert [kept for kept in (study / "eval/earlier").iterdir() if len(list(kept.glob("[!.]*"))) != 5] == []


@pytest.mark.parametrize("event", ["killed before scoring", "scores copied in"])
def test_a_card_never_has_another_models_scores(tmp_path, monkeypatch, event):
    old = (run(IDH, "training", tmp_path, **SMALL) / "models/training_metrics.json").read_bytes()
    if event == "scores copied in":
        (run(IDH, "training", tmp_path, **OTHER) / "models/training_metrics.json").write_bytes(old)
    else:
        monkeypatch.setattr(training_workflow, "write_study", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            run(IDH, "training", tmp_path, **OTHER)
    packed = pack_bundle(IDH, tmp_path / "pack", tmp_path / "models")
    assert "were not scored" in (packed / "docs/README.md").read_text()
    assert json.loads((packed / "configs/metadata.json").read_text())["eval_metrics"] == {}


@pytest.mark.parametrize("damage", ["zeroed", "cut", "empty", "another run's"])
def test_a_bad_resume_state_is_never_used(tmp_path, interrupt, damage):
    interrupt(3, IDH, "training", tmp_path, **SMALL)
    content = bytearray((file := tmp_path / "models/resume.pt").read_bytes())
    if damage == "another run's":
        interrupt(3, IDH, "training", tmp_path / "other", **SMALL, seed=1)
        content = (tmp_path / "other/models/resume.pt").read_bytes()
    elif damage == "zeroed":
        content[len(content) // 2 : len(content) // 2 + 512] = bytes(512)
    file.write_bytes({"cut": content[:-500], "empty": b""}.get(damage, content))
    assert "afresh with --overwrite true" in refusal(IDH, "training", tmp_path, **SMALL)
    run(IDH, "training", tmp_path, **SMALL, overwrite=True)
    assert_same_weights(weights(tmp_path), weights(run(IDH, "training", tmp_path / "unbroken", **SMALL)))


@pytest.mark.parametrize(
    ("name", "trained_again"),
    [
        ("fold_1/test_predictions.csv", 0),
        ("fold_1/test_checksums.json", 0),
        ("ensemble.json", 0),
        ("cross_validation_metrics.json", 0),
        ("fold_1/model.pt", 1),
        ("fold_1/model.json", 1),
        ("fold_1/patients.json", 1),
    ],
)
def test_a_cut_file_of_a_study_is_made_again_by_the_same_command(study, capsys, name, trained_again):
    before, predicted = served(study), probabilities(study)
    cut(study / "models" / name)
    run(IDH, "cross_validation", study, **SMALL)
    assert capsys.readouterr().out.count("Skipping fold_") == 3 - trained_again
    assert served(study) == before
    assert probabilities(study).equals(predicted)


@pytest.mark.parametrize("run_id", ["cross_validation", "training"])
def test_a_cut_run_file_is_refused_with_a_way_out_that_works(tmp_path, run_id):
    before = served(run(IDH, run_id, tmp_path, **SMALL))
    cut(next((tmp_path / "models").rglob("run.json")))
    assert "run.json is damaged" in refusal(IDH, run_id, tmp_path, **SMALL)
    assert served(run(IDH, run_id, tmp_path, **SMALL, overwrite=True)) == before


def test_a_fold_that_was_replaced_does_not_join_the_ensemble(study):
    run(IDH, "training", study, **OTHER, model_dir=study / "models/fold_1")
    with pytest.raises(UserError, match="not the model that this cross-validation trained"):
        find_model(study / "models")


def test_a_study_of_stage_2_is_not_built_on_a_later_single_stage_1(stored):
    common = {"manifest": stored / "prostate/risk.csv", "folds": 3, "channels": [4, 8, 8], "codes": 8, "epochs": 2}
    first = run(STAGE1, "cross_validation", stored / "1", **common)
    run(STAGE1, "training", first, **common | {"epochs": 1})
    for run_id, part in (("cross_validation", "fold_0"), ("training", "")):
        second = run(STAGE2, run_id, stored / "2", **common, width=16, stage1_dir=first / "models")
        ours, theirs = (torch.load(folder / "models" / part / "model.pt") for folder in (second, first))
        assert torch.equal(
            ours["tokenizers.1.encoder.quantizer.codebook"], theirs["autoencoders.1.encoder.quantizer.codebook"]
        )


def test_a_newer_format_is_refused(study):
    (study / "models/fold_0/model.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="newer lesionkit"):
        find_model(study / "models")


def test_ctrl_c_says_that_the_run_resumes(tmp_path):
    arguments = command(IDH, "training", tmp_path, **SMALL | {"epochs": 100_000}, checkpoint_seconds=0)
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options
    ) as process:
        while not (tmp_path / "models/resume.pt").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=120)[1]
    assert (process.returncode, "Traceback" in said) == (130, False)
    assert said.splitlines()[-1].startswith("Stopped. Give the same command again, and it resumes")
