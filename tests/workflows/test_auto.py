import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from lesionkit import Predictor
from lesionkit.learners.combined import share_of_network
from lesionkit.learners.gradient.learner import GradientLearner
from lesionkit.learners.learner import Cost
from lesionkit.shipping.pack import pack_bundle
from lesionkit.shipping.verify import Checks

from tests.features.encoders import timm_folder
from tests.helpers import IDH, STAGE2, edited, metrics, probabilities, refusal, run, saved, small_brain, table

QUICK = {"encoder": "none", "folds": 2, "epochs": 2}
SMALL_CROP = {"crop_sizes": [32], "size_thresholds": [], "voxel_mm": 2.0, "epochs": 40, "folds": 2}


def hidden_signal(folder, cases=96):
    """Mutants have bright plates above and below the lesion, which the crop holds and the features leave out."""
    rows = []
    for number in range(cases):
        arrays, label = small_brain(number), ("wildtype", "mutant")[number % 2]
        arrays["flair"][12:30, 12:30, [3, 4, 30, 31]] += 900 * (number % 2)
        rows.append(
            {"case_id": f"c{number}", "label": label, "age": 40 + number % 7, **saved(folder / f"c{number}", arrays)}
        )
    pd.DataFrame(rows).to_csv(folder / "cases.csv", index=False)
    return folder / "cases.csv"


@pytest.fixture(scope="module")
def combined(once):
    def make(folder):
        timm_folder(folder / "encoder")
        own = {"encoder": folder / "encoder", "covariates": ["age"], "report": True}
        run(IDH, "auto", folder, manifest=hidden_signal(folder), **own, **SMALL_CROP)

    return once("auto", make)


def test_it_uses_the_network_where_only_that_sees_the_signal(combined):
    found = metrics(combined)
    assert found["candidates"]["features"]["auc"] < 0.75
    assert min(found["auto"]["network_share"].values()) > 0
    assert found["auc"] > 0.95
    assert found["candidates"]["network"]["auc"] == metrics_of_network(combined)["auc"]
    assert found["at_specificity"]["specificity"] > 0.6 < found["at_specificity"]["sensitivity"]
    assert "Candidates" in (combined / "eval/report.html").read_text()


def metrics_of_network(folder):
    return json.loads((folder / "eval/candidates/network/metrics.json").read_text())


def test_a_combined_model_packs_exports_and_explains(tmp_path, combined):
    manifest = edited(combined / "cases.csv", tmp_path / "cases.csv", lambda rows: rows[:2])
    own = {"manifest": manifest, "model_dir": combined / "models"}
    expected = probabilities(run(IDH, "inference", tmp_path, **own))
    assert expected["p_mutant"].round().tolist() == [0, 1]
    packed = pack_bundle(IDH, tmp_path / "dist", combined / "models", onnx=True)
    prepared = [Predictor(packed).preprocessing(case) for case in table(manifest).to_dict("records")]
    inputs = {name: torch.stack([torch.as_tensor(one[name]) for one in prepared]) for name in ("image", "covariates")}
    session = onnxruntime.InferenceSession(packed / "models/model.onnx")
    exported = torch.tensor(session.run(None, {name: one.numpy() for name, one in inputs.items()})[0])
    for logits in (torch.jit.load(packed / "models/model.ts")(*inputs.values()).detach(), exported):
        np.testing.assert_allclose(logits.softmax(dim=1), expected, atol=1e-4)
    Checks(packed, None, tmp_path).shapes()
    assert (run(IDH, "explain", tmp_path, **own) / "eval/attention/c0.png").is_file()


def test_a_test_folds_labels_change_nothing_in_it(tmp_path, combined):
    folds = table(combined / "eval/predictions.csv")["fold"]

    def flipped(rows):
        other = rows["label"].map({"mutant": "wildtype", "wildtype": "mutant"})
        return rows.assign(fold=folds, label=rows["label"].mask(folds == 0, other))

    manifest = edited(combined / "cases.csv", tmp_path / "cases.csv", flipped)
    run(IDH, "auto", tmp_path, manifest=manifest, encoder=combined / "encoder", covariates=["age"], **SMALL_CROP)
    tested = (folds == 0).to_numpy()
    np.testing.assert_allclose(probabilities(tmp_path)[tested], probabilities(combined)[tested], atol=1e-6)


def test_it_resumes_with_the_same_plan_and_refuses_other_settings(tmp_path, phantoms, interrupt):
    own = {"manifest": phantoms(), **QUICK}
    interrupt(2, IDH, "auto", tmp_path, part="fold_1", **own)
    first = (tmp_path / "models/candidates/network/fold_0/model.json").read_text()
    assert "other settings or cases" in refusal(IDH, "auto", tmp_path, seed=1, **own)
    run(IDH, "auto", tmp_path, minutes=2, **own)
    assert (tmp_path / "models/candidates/network/fold_0/model.json").read_text() == first
    assert set(metrics(tmp_path)["candidates"]) == {"features", "network"}


def test_a_network_that_would_not_fit_is_left_out(tmp_path, phantoms, monkeypatch):
    monkeypatch.setattr(GradientLearner, "cost", lambda *_: Cost(3 * 86400))
    found = metrics(run(IDH, "auto", tmp_path, manifest=phantoms(), **QUICK))
    assert "would take 3 days" in found["auto"]["plan"]
    assert found["candidates"]["features"]["auc"] == found["auc"] > 0.9


def test_a_network_that_overruns_is_given_up(tmp_path, phantoms, monkeypatch):
    monkeypatch.setattr("lesionkit.learners.gradient.learner.time", type("Late", (), {"monotonic": lambda: np.inf}))
    found = metrics(run(IDH, "auto", tmp_path, manifest=phantoms(), **QUICK))
    assert list(found["candidates"]) == ["features"]
    assert "ran out of time" in "".join(found["warnings"])


def test_for_prostate_it_trains_stage_1_on_the_same_folds(tmp_path, phantoms):
    run(STAGE2, "auto", tmp_path, manifest=phantoms(STAGE2), allow_collapsed_codebook=True, seed=3, **QUICK)
    assert set(metrics(tmp_path)["candidates"]) == {"features", "network"}
    tests = [table(tmp_path / "eval" / place / "predictions.csv")["fold"] for place in ("", "candidates/stage1")]
    assert tests[0].equals(tests[1])


def test_a_long_run_on_a_cpu_says_so_first_and_names_auto(tmp_path, phantoms, interrupt, capfd):
    interrupt(1, IDH, "cross_validation", tmp_path, manifest=phantoms(), epochs=10**6)
    before = "".join(capfd.readouterr()).partition("Split 0")[0]
    assert " days, and " in before
    assert "run id auto" in before


def test_luck_seldom_gives_a_worse_network_a_share():
    rng, truth = np.random.default_rng(0), np.eye(2)[np.arange(10) % 2]

    def answers(skill):
        p = 1 / (1 + np.exp(-skill * (2 * truth[:, 1] - 1) - rng.normal(size=10)))
        return np.column_stack([1 - p, p])

    shares = {
        skills: np.mean([share_of_network(*map(answers, skills), truth, range(10)) > 0 for _ in range(200)])
        for skills in ((1, 0), (0, 3))
    }
    assert shares[1, 0] < 0.03 < 0.9 < shares[0, 3]
