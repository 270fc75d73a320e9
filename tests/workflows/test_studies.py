import json
import shutil

import numpy as np
import pytest
import torch
from lesionkit.cohort.patients import patient_hash

from tests.helpers import (
    IDH,
    SMALL,
    STAGE1,
    STAGE2,
    assert_same_weights,
    edited,
    metrics,
    probabilities,
    refusal,
    run,
    scikit_learn_scores,
    table,
)

CLASSES = ["wildtype", "mutant"]


def seen_by(folder):
    return set(json.loads((folder / "patients.json").read_text())["seen"])


def test_scores_equal_scikit_learns_from_the_file_pooled_and_by_group(studied):
    rows, scores = table(studied / "eval/predictions.csv"), metrics(studied)
    groups = [(scores, rows), (scores["baseline"], table(studied / "eval/baseline_predictions.csv"))]
    for column, key in (("fold", "per_fold"), ("crop_size", "per_size"), ("domain", "per_domain")):
        groups += [(scores[key][str(name)], part) for name, part in rows.groupby(column) if part["label"].nunique() > 1]
    assert len(groups) >= 9
    for found, part in groups:
        expected = scikit_learn_scores(part, CLASSES)
        assert {name: found[name] for name in expected} == pytest.approx(expected)
    briers = [fold["brier"] for fold in scores["per_fold"].values()]
    assert (scores["fold_mean"]["brier"], scores["fold_sd"]["brier"]) == pytest.approx(
        (np.mean(briers), np.std(briers, ddof=1))
    )
    for fold, part in rows.groupby("fold"):
        ratios = part[["p_wildtype", "p_mutant"]].to_numpy() / scores["operating_points"][str(fold)]
        assert list(part["prediction"]) == [CLASSES[number] for number in ratios.argmax(axis=1)]


def test_the_folds_predict_as_an_ensemble_and_say_how_far_they_disagree(tmp_path, studied, phantoms):
    def predicted(name, model_dir, **settings):
        return run(IDH, "inference", tmp_path / name, manifest=phantoms(IDH, 1), model_dir=model_dir, **settings)

    members = np.stack([probabilities(predicted(str(k), studied / f"models/fold_{k}")) for k in range(3)])
    together = predicted("all", studied / "models")
    np.testing.assert_allclose(probabilities(together), members.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(
        table(together / "eval/predictions.csv")["disagreement"], members[..., 1].std(axis=0, ddof=1), atol=1e-6
    )
    flipped = probabilities(predicted("flips", studied / "models", flip_averaging=True))
    assert 0 < np.abs(flipped - probabilities(together)).to_numpy().max() < 0.3


def test_finished_folds_are_skipped_and_a_changed_study_is_refused(tmp_path, studied, capsys):
    shutil.copytree(studied, tmp_path, dirs_exist_ok=True)
    settings = {"manifest": studied / "cases.csv", "folds": 3, "epochs": 6, "test_robustness": True}
    shutil.rmtree(tmp_path / "models/fold_1")
    run(IDH, "cross_validation", tmp_path, **settings)
    assert capsys.readouterr().out.count("Skipping fold_") == 2
    assert probabilities(tmp_path).equals(probabilities(studied))
    assert "epochs was 6, and is now 7" in refusal(IDH, "cross_validation", tmp_path, **settings | {"epochs": 7})
    run(IDH, "training", tmp_path, **settings, fold=2)
    assert_same_weights(*(torch.load(tmp_path / f"models/{name}model.pt") for name in ("", "fold_2/")))


@pytest.mark.parametrize("at_once", [2, 3])
def test_folds_that_train_at_once_get_the_weights_that_they_get_alone(tmp_path, at_once):
    alone = run(IDH, "cross_validation", tmp_path / "alone", **SMALL)
    together = run(IDH, "cross_validation", tmp_path / "together", **SMALL, folds_at_once=at_once)
    for fold in range(3):
        assert_same_weights(*(torch.load(one / f"models/fold_{fold}/model.pt") for one in (alone, together)))
        training = json.loads((together / f"models/fold_{fold}/model.json").read_text())["training"]
        assert len({epoch["train_loss"] for epoch in training["history"]}) == SMALL["epochs"]
        company = 1 if (fold, at_once) == (2, 2) else at_once  # The third of three trains alone.
        wall = sum(epoch["seconds"] for epoch in training["history"])
        assert training["seconds"] == pytest.approx(wall / company)


def test_with_shuffled_labels_the_interval_includes_chance(tmp_path, phantoms):
    manifest = edited(
        phantoms(),
        tmp_path / "cases.csv",
        lambda rows: rows.assign(label=np.random.default_rng(0).permutation(rows["label"])),
    )
    low, high = metrics(run(IDH, "cross_validation", tmp_path, manifest=manifest, folds=3, epochs=10))["intervals"][
        "auc"
    ]
    assert low < 0.5 < high


@pytest.mark.parametrize("run_id", ["cross_validation", "domain_shift"])
def test_each_case_is_predicted_once_by_stages_that_never_saw_its_patient(tmp_path, phantoms, run_id):
    def one_in_both_domains(rows):
        rows.loc[5:6, "domain"] = ["1.5T", "3T"]
        return rows[:42]

    manifest = edited(phantoms(STAGE2), tmp_path / "cases.csv", one_in_both_domains)
    first = run(STAGE1, run_id, tmp_path / "1", manifest=manifest, epochs=2, folds=3, report=True)
    run(STAGE2, run_id, tmp_path, manifest=manifest, epochs=1, seed=9, stage1_dir=first / "models", report=True)
    rows, cases = table(tmp_path / "eval/predictions.csv"), table(manifest)
    shifted = run_id == "domain_shift"
    assert list(rows["case_id"]) == list((cases.drop([5, 6]) if shifted else cases)["case_id"])
    for row in rows.itertuples():
        part = f"domain_{row.train_domain}" if shifted else f"fold_{row.fold}"
        assert patient_hash(row.patient_id) not in seen_by(first / "models" / part) | seen_by(
            tmp_path / "models" / part
        )
        frozen = [torch.load(folder / "models" / part / "model.pt") for folder in (first, tmp_path)]
        assert torch.equal(
            frozen[0]["autoencoders.1.encoder.quantizer.codebook"], frozen[1]["tokenizers.1.encoder.quantizer.codebook"]
        )
    assert set(metrics(tmp_path)["excluded"]) == set(cases["case_id"]) - set(rows["case_id"])
    if shifted:
        used = table(tmp_path / "eval/splits.csv").merge(cases).query("split != 'test'")
        assert (used["fold"] == used["domain"]).all()
    expected = scikit_learn_scores(rows, ["low", "medium", "high"])
    assert {name: metrics(tmp_path)[name] for name in expected} == pytest.approx(expected)


def test_pooled_cohorts_keep_a_patient_with_two_names_on_one_side(tmp_path, phantoms):
    def renamed(rows):
        return rows[:12].assign(case_id="other" + rows["case_id"], patient_id="other" + rows["case_id"])

    manifests = [str(phantoms()), str(edited(phantoms(), tmp_path / "other.csv", renamed))]
    splits = table(run(IDH, "cross_validation", tmp_path, manifest=manifests, epochs=1, folds=3) / "eval/splits.csv")
    assert splits["case_id"].nunique() == 60
    assert splits.groupby([splits["case_id"].str.removeprefix("other"), "fold"])["split"].nunique().max() == 1


def test_fine_tuning_starts_from_the_weights_also_with_other_classes(tmp_path, trained, phantoms):
    start = torch.load(trained() / "models/model.pt")
    names = ["x", "y", "z"]
    three = edited(phantoms(IDH, 1), tmp_path / "three.csv", lambda rows: rows.assign(label=names * 8))
    settings = {"initial_model": trained() / "models", "epochs": 1, "learning_rate": 1e-9, "folds": 3}
    for name, more in (("same", {"manifest": phantoms(IDH, 1)}), ("other", {"manifest": three, "classes": names})):
        tuned = torch.load(run(IDH, "training", tmp_path / name, [], **settings, **more) / "models/model.pt")
        torch.testing.assert_close(tuned["blocks.1.attn.qkv.weight"], start["blocks.1.attn.qkv.weight"])
        assert seen_by(tmp_path / name / "models") > seen_by(trained() / "models")
    assert len(tuned["head.bias"]) == 3
    assert metrics(tmp_path / "same")["auc"] >= 0.9
    assert "was trained on the patients of" in refusal(IDH, "training", tmp_path, [], manifest=phantoms(), **settings)
