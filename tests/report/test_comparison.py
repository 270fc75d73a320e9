import json
import shutil

import pandas as pd
import pytest
from lesionkit import cli
from lesionkit.errors import UserError
from lesionkit.files import sha256, write_json
from lesionkit.workflows.compare import compare
from sklearn.metrics import roc_auc_score

from tests.helpers import IDH, metrics, run, table


def test_runs_stand_side_by_side_with_paired_differences(tmp_path, trained, phantoms):
    weak = run(IDH, "training", tmp_path / "weak", manifest=phantoms(), epochs=1, learning_rate=1e-7)
    folders = [
        run(IDH, "robustness", tmp_path / name, manifest=phantoms(IDH, 1), model_dir=model / "models")
        for name, model in (("good", trained()), ("weak", weak))
    ]
    text = compare(folders, tmp_path / "tables")
    assert "Relative corruption error (%) of good" in text
    assert list(pd.read_csv(tmp_path / "tables/comparison_scores.csv")["Run"]) == ["good", "weak"]
    rows = [table(folder / "eval/predictions.csv") for folder in folders]
    good, poor = (roc_auc_score(one["label"] == "mutant", one["p_mutant"]) for one in rows)
    found = json.loads((tmp_path / "tables/comparison.json").read_text())["versus"]["weak"]
    assert found["difference"] == pytest.approx(good - poor)
    levels = table(folders[1] / "eval/robustness.csv")
    assert len(levels) == 1 + 3 * 7 + 3 + 1
    assert levels["auc"][0] == metrics(folders[1])["auc"]


def test_a_readers_scores_are_compared_on_the_shared_cases(tmp_path, studied, capsys):
    rows = table(studied / "eval/predictions.csv")[5:]
    rows["<b>Ann</b>"] = rows.index % 3 + 1 + 2 * (rows["label"] == "wildtype")
    sheet = pd.concat([rows[["case_id", "<b>Ann</b>"]], pd.DataFrame({"case_id": ["other"], "<b>Ann</b>": [3]})])
    sheet[::-1].to_excel(tmp_path / "reader.xlsx", index=False)
    cli.compare(str(studied), str(tmp_path / "reader.xlsx"), output_dir=str(tmp_path), higher="wildtype")
    ours, theirs = (roc_auc_score(rows["label"] == "mutant", one) for one in (rows["p_mutant"], -rows["<b>Ann</b>"]))
    found, said = json.loads((tmp_path / "comparison.json").read_text())["versus"]["reader"], capsys.readouterr().out
    assert (found["cases"], found["auc"], found["difference"]) == pytest.approx((len(rows), theirs, ours - theirs))
    assert f": AUC {ours:.3f} (95% interval" in said.splitlines()[0]
    assert f"on the {len(rows)} shared cases" in said
    assert "Not probabilities" in (tmp_path / "paper/table_scores.csv").read_text()
    assert "<b>Ann" not in (tmp_path / "comparison.html").read_text()
    assert "reader" not in list(pd.read_csv(tmp_path / "comparison_calibration.csv")["Run"])


def test_runs_that_label_a_case_differently_are_refused(tmp_path, studied):
    shutil.copytree(studied / "eval", tmp_path / "eval")
    rows = table(file := tmp_path / "eval/predictions.csv")
    rows.assign(label=rows["label"].mask(rows["label"] == "mutant", "wildtype")).to_csv(file, index=False)
    write_json(tmp_path / "eval/metrics.json", metrics(tmp_path) | {"predictions_sha256": sha256(file)})
    with pytest.raises(UserError, match="different labels"):
        compare([studied, tmp_path])
