"""What 0.2.0 wrote. If one of these fails, users' files no longer open: write a migration, and leave `format_2/` be."""

import json
import shutil

import numpy as np
import pytest
from lesionkit import Predictor

from tests.helpers import IDH, SMALL, STORED, edited, run, table

FOLDER = STORED.with_name("format_2")
COMMANDS = json.loads((FOLDER / "commands.json").read_text())


def probabilities(path):
    return table(path).filter(regex="^p_")


@pytest.mark.parametrize(
    ("name", "said"),
    [("features", "Skipping fold_2"), ("auto", "Skipping fold_2"), ("interrupted", "Resuming after epoch 2")],
)
def test_a_stored_run_goes_on_and_predicts_as_it_did(tmp_path, capsys, name, said):
    folder, (run_id, settings) = shutil.copytree(FOLDER / name, tmp_path / name), COMMANDS[name]
    run(IDH, run_id, folder, manifest=SMALL["manifest"], **settings)
    assert said in capsys.readouterr().out
    run(IDH, "inference", folder, manifest=SMALL["manifest"])
    expected = probabilities(folder / "expected.csv")
    np.testing.assert_allclose(probabilities(folder / "eval/predictions.csv"), expected, atol=1e-3)


def test_the_configs_of_its_packs_work_with_todays_library(tmp_path):
    shutil.unpack_archive(FOLDER / "bundles.zip", tmp_path)
    case = table(edited(SMALL["manifest"], tmp_path / "cases.csv")).iloc[0].to_dict()
    answer = Predictor(tmp_path / IDH, model_dir=FOLDER / "features/models").predict(case)
    expected = probabilities(FOLDER / "features/expected.csv").iloc[0]
    assert list(answer["probabilities"].values()) == pytest.approx(list(expected), abs=1e-5)
