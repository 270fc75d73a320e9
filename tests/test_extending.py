"""The examples of docs/development.md, run as they are printed there."""

import re
import sys

import pytest
from lesionkit import Predictor
from lesionkit.shipping.pack import pack_bundle
from lesionkit.spec import covariates
from lesionkit.spec.kinds import KINDS

from tests.helpers import IDH, ROOT, SMALL, edited, metrics, record, run, table


def example(name):
    page = (ROOT / "docs/development.md").read_text()
    return re.search(rf"```\w+\n# {re.escape(name)}\n(.*?)```", page, re.S)[1]


def test_a_learner_is_one_file_and_one_line_of_an_overlay(tmp_path, monkeypatch, phantoms):
    (tmp_path / "means.py").write_text(example("means.py"))
    (tmp_path / "means.yaml").write_text(example("means.yaml"))
    monkeypatch.syspath_prepend(tmp_path)
    run(IDH, "cross_validation", tmp_path, [tmp_path / "means.yaml", "tiny"], manifest=phantoms(), folds=3, report=True)
    assert metrics(tmp_path)["auc"] > 0.7
    case = table(edited(phantoms(), tmp_path / "cases.csv")).iloc[0].to_dict()
    packed, own = (
        Predictor(pack_bundle(IDH, tmp_path, tmp_path / "models")),
        Predictor(IDH, model_dir=tmp_path / "models"),
    )
    assert packed.predict(case)["probabilities"] == pytest.approx(own.predict(case)["probabilities"])
    del sys.modules["means"]


def test_an_input_kind_is_one_file_and_one_line(tmp_path, monkeypatch):
    exec(example("spec/kinds/date.py"), module := {})
    monkeypatch.setattr(covariates, "KINDS", {"date": module["Date"](), **KINDS})
    dates = [f"{2010 + number}-07-02" for number in range(12)]
    manifest = edited(SMALL["manifest"], tmp_path / "cases.csv", lambda rows: rows.assign(scanned=dates))
    run(IDH, "training", tmp_path, **SMALL | {"manifest": manifest}, covariates=["scanned"])
    (covariate,) = record(tmp_path)["declaration"]["covariates"]
    trained = table(tmp_path / "eval/splits.csv").query("split == 'train'").index
    assert (covariate["kind"], covariate["mean"]) == (
        "date",
        pytest.approx(2010.5 + trained.to_numpy().mean(), abs=0.1),
    )
