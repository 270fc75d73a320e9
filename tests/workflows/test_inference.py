import shutil

import pytest

from tests.helpers import IDH, TUMOR_TYPE, edited, metrics, refusal, run, table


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


def test_scoring_patients_that_were_trained_on_is_said_even_under_new_names(tmp_path, trained, phantoms, capsys):
    renamed = edited(phantoms(), tmp_path / "cases.csv", lambda rows: rows.assign(patient_id="new" + rows["case_id"]))
    run(IDH, "evaluation", tmp_path, manifest=renamed, model_dir=trained() / "models", report=True)
    seen = (table(trained() / "eval/splits.csv")["split"] != "test").sum()
    assert metrics(tmp_path)["cases_seen_in_training"] == seen
    assert "the scores are too good" in capsys.readouterr().out
