import subprocess
from pathlib import Path

import pytest
from lesionkit.workflows.entry import load_config

from tests.helpers import BUNDLES, IDH, command, refusal


def test_settings_take_the_type_of_their_default(tmp_path):
    typed = {
        "overwrite": "false",
        "learning_rate": "1e-3",
        "epochs": 5.0,
        "fold": "All",
        "crop_sizes": "64,96",
        "output_dir": 2024,
    }
    config = load_config(BUNDLES / IDH, "train.json", **typed, model_dir=tmp_path / "run#1 @a:b")
    assert [config[name] for name in list(typed)[:5]] == [False, 0.001, 5, "all", [64, 96]]
    assert type(config["epochs"]) is int
    assert (config["output_dir"], config["model_dir"]) == (str(Path.cwd() / "2024"), str(tmp_path / "run#1 @a:b"))


def test_models_go_in_the_bundle_by_default(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config(BUNDLES / IDH, "train.json")["model_dir"] == str(BUNDLES / IDH / "models")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"epochs": "ten"}, "epochs must be a whole number"),
        ({"epochs": 0}, "epochs must be at least 1"),
        ({"overwrite": "maybe"}, "true or false"),
        ({"fold": 7}, "no fold 7"),
        ({"folds": 30}, "wildtype 24, mutant 24. Use --folds 24"),
        ({"batching": "cb"}, "Did you mean cbs?"),
        ({"heads": 5}, "width 48 must be a multiple of heads 5"),
        ({"patch_size": 8}, "multiples of patch_size 8"),
        ({"optimizer#rate": 0.1}, "optimizer has no entry 'rate'"),
        ({"train#trainer#max_epoch": 3}, "Did you mean max_epochs?"),
        ({"train#max_epochs": 3}, "train has no entry 'max_epochs'"),
        ({"preprocessing#transforms#1#size": 3}, "Did you mean sizes?"),
        ({"network_def#dept": 3}, "unexpected keyword argument 'dept'"),
        ({"loss#_target_": "torch.nn.CrossEntropy"}, "torch.nn.CrossEntropy, was not found"),
        ({"schedule#warmup": "@warm_up"}, "Did you mean warmup?"),
        ({"columns": "{patient_id:MRN}"}, "columns gives 'MRN' for patient_id"),
        ({"device": "gpu"}, "device cannot be 'gpu'"),
        ({"manifest": "nowhere.csv"}, "no manifest at"),
    ],
)
def test_a_bad_setting_is_explained(tmp_path, phantoms, setting, message):
    assert message in refusal(IDH, "training", tmp_path, **{"manifest": phantoms()} | setting)


def test_a_mistyped_setting_ends_in_a_plain_line_and_a_non_zero_exit(tmp_path):
    result = subprocess.run(command(IDH, "training", tmp_path, epoch=1), capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1] == "Error: There is no setting 'epoch'. Did you mean epochs?"
    assert "Traceback" not in result.stderr + result.stdout
