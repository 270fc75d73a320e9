import pandas as pd
import pytest
from lesionkit.errors import UserError
from lesionkit.evaluation.comparison import auc_difference, read_runs
from lesionkit.report.comparison import compare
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
    runs = read_runs(folders)
    difference, (low, high) = auc_difference(runs[1], runs[0])
    assert difference == pytest.approx(poor - good)
    assert low <= difference <= high
    assert auc_difference(runs[1], runs[1]) == (0, [0, 0])  # Only a paired interval has no width here.
    levels = table(folders[1] / "eval/robustness.csv")
    assert len(levels) == 1 + 3 * 7 + 3 + 1
    assert levels["auc"][0] == metrics(folders[1])["auc"]


def test_runs_on_different_cases_are_refused(trained, studied):
    with pytest.raises(UserError, match="scored on different cases"):
        compare([trained(), studied])
