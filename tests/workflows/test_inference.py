import hashlib
import shutil

import pytest
from lesionkit.errors import UserError
from lesionkit.shipping.pack import pack_bundle
from lesionkit.workflows.compare import compare

from tests.helpers import IDH, SMALL, TUMOR_TYPE, edited, metrics, refusal, run, scikit_learn_scores, table


def test_inference_repeats_the_test_predictions_and_keeps_the_earlier_results(tmp_path, trained, phantoms):
    shutil.copytree(trained(), tmp_path, dirs_exist_ok=True)
    tested = table(tmp_path / "eval/predictions.csv")
    predictions = table(run(IDH, "inference", tmp_path, manifest=phantoms(), batch_size=3) / "eval/predictions.csv")
    assert list(predictions.columns[:5]) == ["case_id", "prediction", "p_wildtype", "p_mutant", "message"]
    assert list(predictions["case_id"]) == list(table(phantoms())["case_id"])
    again = predictions.set_index("case_id").loc[tested["case_id"], "p_mutant"]
    assert again.to_numpy() == pytest.approx(tested["p_mutant"].to_numpy(), abs=1e-5)
    (kept,) = tmp_path.glob("eval/earlier/*/predictions.csv")
    assert table(kept).equals(tested)


def test_good_rows_are_predicted_and_bad_rows_explained(tmp_path, trained, phantoms):
    def spoil(rows):
        rows.loc[1, "t1"], rows.loc[2, "case_id"] = "gone.nii", "=1+1"
        return rows[:3].drop(columns="label")

    manifest = edited(phantoms(), tmp_path / "cases.csv", spoil)
    assert "1 of 3 case(s)" in refusal(IDH, "inference", tmp_path, manifest=manifest, model_dir=trained() / "models")
    predictions = table(tmp_path / "eval/predictions.csv")
    assert list(predictions["p_mutant"].notna()) == [True, False, True]
    assert "gone.nii does not exist" in predictions["message"][1]
    assert predictions["case_id"][2] == "'=1+1"


def test_missing_foreign_or_damaged_weights_are_errors(tmp_path, trained, phantoms):
    assert "no trained weights" in refusal(IDH, "inference", tmp_path, manifest=phantoms())
    shutil.copytree(trained() / "models", tmp_path / "models")
    assert f"not of {TUMOR_TYPE}" in refusal(TUMOR_TYPE, "inference", tmp_path, manifest=phantoms())
    (tmp_path / "models/model.pt").write_bytes(b"cut short")
    assert "damaged or was replaced" in refusal(IDH, "inference", tmp_path, manifest=phantoms())


def test_cases_that_were_trained_on_are_marked_and_scored_apart_even_under_new_names(tmp_path, trained, phantoms):
    renamed = edited(phantoms(), tmp_path / "cases.csv", lambda rows: rows.assign(patient_id="new" + rows["case_id"]))
    run(IDH, "evaluation", tmp_path, manifest=renamed, model_dir=trained() / "models", report=True)
    rows, scores = table(tmp_path / "eval/predictions.csv"), metrics(tmp_path)
    assert list(rows["seen"]) == list(table(trained() / "eval/splits.csv")["split"] != "test")
    assert scores["cases_seen_in_training"] == scores["seen"]["cases"] == rows["seen"].sum()
    for found, part in ((scores, rows[~rows["seen"]]), (scores["seen"], rows[rows["seen"]])):
        assert found["brier"] == pytest.approx(scikit_learn_scores(part, ["wildtype", "mutant"])["brier"])
    assert f"on the {scores['cases']} shared cases" in compare([tmp_path, trained()])


@pytest.mark.parametrize("run_id", ["evaluation", "robustness"])
def test_a_study_has_no_test_score_on_its_own_cohort(stored, run_id):
    folder = run(IDH, run_id, stored / "study", manifest=SMALL["manifest"], report=True)
    assert (metrics(folder)["auc"], metrics(folder)["cases"], metrics(folder)["seen"]["cases"]) == (None, 0, 12)
    assert "No test score" in (folder / "eval/report.html").read_text()
    with pytest.raises(UserError, match="has no test scores"):
        compare([folder, folder])


def test_a_new_scan_of_a_patient_who_was_trained_on_is_seen_too(tmp_path, trained, phantoms):
    known = table(trained() / "eval/splits.csv").query("split == 'train'")["patient_id"].iloc[0]
    spelt = [known.upper().replace("_", "-"), *(f"other{number}" for number in range(23))]
    manifest = edited(phantoms(IDH, 1), tmp_path / "cases.csv", lambda rows: rows.assign(patient_id=spelt))
    run(IDH, "inference", tmp_path, manifest=manifest, model_dir=trained() / "models")
    assert list(table(tmp_path / "eval/predictions.csv")["seen"]) == [True] + [False] * 23


def test_a_pack_and_what_is_fine_tuned_from_it_know_their_scans(tmp_path, phantoms):
    first = run(IDH, "training", tmp_path / "first", **SMALL)
    expected = list(table(first / "eval/splits.csv")["split"] != "test")
    packed = pack_bundle(IDH, tmp_path / "pack", first / "models")
    tuned = run(IDH, "training", tmp_path / "tuned", [], manifest=phantoms(IDH, 1), initial_model=packed, epochs=1)
    for model in (packed, tuned):
        run(IDH, "evaluation", tmp_path, manifest=SMALL["manifest"], model_dir=model / "models")
        assert list(table(tmp_path / "eval/predictions.csv")["seen"]) == expected
    assert "was trained on the patients of" in refusal(IDH, "training", tmp_path, **SMALL, fold=1, initial_model=packed)


def test_unknown_never_becomes_none(tmp_path, stored, phantoms):
    start = stored / "packed/models"
    for generation in range(2):
        tuned = tmp_path / str(generation)
        run(IDH, "training", tuned, [], manifest=phantoms(IDH, 1), initial_model=start, epochs=1)
        start = pack_bundle(IDH, tuned / "pack", tuned / "models") / "models"
    for model_dir in (stored / "packed/models", tuned / "models", start):
        run(IDH, "evaluation", tmp_path, manifest=SMALL["manifest"], model_dir=model_dir)
        assert metrics(tmp_path)["cases_seen_in_training"] is None
        assert table(tmp_path / "eval/predictions.csv")["seen"].isna().all()
        assert any("cannot tell" in warning for warning in metrics(tmp_path)["warnings"])


def test_a_folder_with_a_study_and_a_single_model_is_refused_and_each_prediction_names_its_model(tmp_path):
    def named(**settings):
        run(IDH, "inference", tmp_path, manifest=SMALL["manifest"], **settings)
        return set(table(tmp_path / "eval/predictions.csv")["model"])

    run(IDH, "cross_validation", tmp_path, **SMALL)
    study, of_folds = metrics(tmp_path)["model"], set(table(tmp_path / "eval/predictions.csv")["model"])
    assert named() == {study}
    run(IDH, "training", tmp_path, **SMALL | {"epochs": 1})
    assert "--members folds" in refusal(IDH, "inference", tmp_path, manifest=SMALL["manifest"])
    assert named(members="folds") == {study}
    assert named(members="single") == {hashlib.sha256((tmp_path / "models/model.pt").read_bytes()).hexdigest()[:12]}
    assert len(of_folds) == 3
    assert named(model_dir=tmp_path / "models/fold_1") < of_folds
