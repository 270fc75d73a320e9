import subprocess
import sys

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from tests.helpers import ROOT
from tools.benchmarks.radiomics_model import tuned_predictions


def test_the_time_limit_stops_a_benchmark_and_names_what_is_left(tmp_path):
    command = [sys.executable, "-m", "tools.benchmarks", "study", "learning", "--minutes", "0.01", "--work", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert result.returncode == 1
    assert result.stderr.endswith("left to run by name: study learning\n")


def test_accuracy_names_a_missing_cohort_before_any_study(tmp_path):
    command = [sys.executable, "-m", "tools.benchmarks", "accuracy", "--data", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert result.returncode == 2
    assert "has no tcga_lgg/complete.csv" in result.stderr


def test_the_radiomics_peer_finds_a_signal_and_never_sees_the_labels_of_its_test_fold():
    rng, numbers = np.random.default_rng(0), np.arange(80)
    truth = numbers % 4 < 2
    cases = pd.DataFrame({"patient_id": numbers // 2, "label": np.where(truth, "b", "a"), "fold": numbers // 40})
    names = ["original_firstorder_Mean", *(f"log_glcm_{number}" for number in range(30))]
    features = pd.DataFrame(rng.normal(size=(80, 31)), columns=names)
    features["log_glcm_0"] += 4 * truth
    before = tuned_predictions(features, cases[[]], cases, ("a", "b"), 0)["p_b"]
    assert roc_auc_score(truth, before) > 0.85
    flipped = cases.assign(label=np.where(truth ^ (numbers < 40), "b", "a"))
    after = tuned_predictions(features, cases[[]], flipped, ("a", "b"), 0)["p_b"]
    assert after[:40].equals(before[:40])
    assert not after[40:].equals(before[40:])
