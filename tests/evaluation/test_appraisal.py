import json

import numpy as np
import pandas as pd
import pytest
from lesionkit.cohort.case import Case
from lesionkit.evaluation.baseline import comparator_predictions, fit_comparators
from lesionkit.evaluation.decision import net_benefit
from lesionkit.evaluation.patients import by_mean, by_worst_lesion
from lesionkit.evaluation.reliability import calibration_line
from lesionkit.evaluation.scores import score_table
from lesionkit.evaluation.shortcuts import as_predictor
from lesionkit.evaluation.summary import summarize
from lesionkit.evaluation.thresholds import at_specificity, fit_thresholds
from lesionkit.report.score_tables import group_tables
from lesionkit.shipping.pack import pack_bundle
from lesionkit.spec.covariates import Covariate
from lesionkit.spec.declaration import Declaration
from scipy import optimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from tests.evaluation.test_scores import made_up
from tests.helpers import IDH, SMALL, edited, metrics, probabilities, run, table


def test_net_benefit_is_its_formula_also_where_a_probability_equals_the_threshold():
    rng, thresholds = np.random.default_rng(0), np.arange(10) / 10
    risks = rng.random(200).round(1)
    positive = rng.random(200) < risks
    expected = [np.mean((risks >= t) * np.where(positive, 1, -t / (1 - t))) for t in thresholds]
    assert net_benefit(positive, risks, thresholds) == pytest.approx(expected)


def test_calibration_equals_a_logistic_regression_and_a_patients_copies_add_nothing():
    rng = np.random.default_rng(0)
    logits = rng.normal(1, 2, 400)
    positive, owners = rng.random(400) < expit(logits / 2 - 1), np.arange(400)
    found = calibration_line(positive, expit(logits), owners)
    slope = LogisticRegression(C=np.inf, tol=1e-10).fit(logits[:, None], positive).coef_[0, 0]
    intercept = optimize.brentq(lambda shift: expit(logits + shift).sum() - positive.sum(), -9, 9)
    assert (found["slope"], found["intercept"]) == pytest.approx((slope, intercept), abs=1e-5)
    assert 0.3 < found["intervals"]["slope"][0] < 0.5 < found["intervals"]["slope"][1] < 0.7
    copies = calibration_line(np.tile(positive, 4), np.tile(expit(logits), 4), np.tile(owners, 4))
    assert copies["intervals"]["slope"] == pytest.approx(found["intervals"]["slope"], abs=0.02)


@pytest.mark.parametrize("risks", [[0, 0.2, 0.8, 1], [0.5] * 4])
def test_no_slope_fits_classes_that_do_not_overlap(risks):
    found = calibration_line(np.array([False, False, True, True]), np.array(risks), np.arange(4))
    assert np.isnan(found["slope"])
    assert found["intercept"] == pytest.approx(0, abs=1e-4)


def test_a_threshold_from_few_cases_gives_its_specificity_on_new_ones():
    rng, labels = np.random.default_rng(0), np.arange(40) % 2
    stored = {str(model): fit_thresholds(labels, rng.random((40, 2))) for model in range(300)}
    rows = pd.DataFrame({"model": [*stored] * 40, "p_b": rng.random(12_000), "label": "a"}).reset_index(
        names="patient_id"
    )
    assert at_specificity(rows, "ab", 1, 0.9, stored)["specificity"] == pytest.approx(0.9, abs=0.015)


def test_a_patient_is_scored_by_the_worst_lesion_or_by_a_vote():
    rows = pd.DataFrame(
        [("x", "a", "c", 0.2, 0.3, 0.5), ("x", "b", "b", 0.1, 0.8, 0.1), *[("y", "a", "a", 0.6, 0.3, 0.1)] * 2],
        columns=["patient_id", "label", "prediction", "p_a", "p_b", "p_c"],
    )
    worst = by_worst_lesion(rows, ["a", "b", "c"])
    assert worst[["patient_id", "label", "prediction"]].to_numpy().tolist() == [["x", "b", "c"], ["y", "a", "a"]]
    np.testing.assert_allclose(worst.filter(like="p_"), [[0.1, 0.4, 0.5], [0.6, 0.3, 0.1]])
    assert by_mean(rows, ["a", "b", "c"]).to_numpy().tolist() == [["y", 0.6, 0.3, 0.1, "a", "a"]]


def test_a_small_group_is_marked_and_shows_no_score():
    rows = made_up(["a", "b"], 60, 0).assign(case_id=range(60), domain=["tiny"] * 4 + ["large"] * 56)
    found = summarize(rows, lambda part: score_table(part, ["a", "b"]), {"site": rows["domain"].to_dict()})
    for groups in (found["per_domain"], found["per_group"]["site"]):
        assert {name: own.get("too_small") for name, own in groups.items()} == {"large": None, "tiny": True}
    for shown in group_tables(found | {"classes": ["a", "b"]}):
        assert shown.rows[1][-1].startswith("Too small to judge")
        assert "0.0" not in str(shown.rows[1])


def test_shuffled_labels_rarely_look_like_a_sites():
    rng, sites = np.random.default_rng(0), np.repeat(list("ABCDE"), [45, 34, 16, 12, 1])
    labels = np.repeat(["a", "b"], [24, 84])
    cohorts = ([Case(str(n), str(n), label=one) for n, one in enumerate(rng.permutation(labels))] for _ in range(60))
    assert sum(as_predictor(cases, sites, ["a", "b"])["predicts_label"] for cases in cohorts) <= 2


@pytest.mark.parametrize("classes", [("a", "b"), ("a", "b", "c")])
def test_a_stored_plain_model_answers_as_scikit_learns(classes):
    rng = np.random.default_rng(0)
    values, labels = rng.uniform(1, 9, (50, 4)).round(1), rng.choice(classes, 50)
    cells = [{"age": str(row[3]), "sex": "FM"[n % 2]} for n, row in enumerate(values)]
    cases = [Case(str(n), str(n), label=labels[n], cells=cells[n]) for n in range(50)]
    facts = {str(n): {"extent_mm": row[0], "volume_ml": row[1], "means": [row[2]]} for n, row in enumerate(values)}
    declaration = Declaration(("t2",), classes, covariates=(Covariate("age"), Covariate("sex"))).of_cohort(cells)
    found = comparator_predictions(fit_comparators(cases[:30], facts, declaration), cases[30:], facts, declaration)
    for name, inputs in (
        ("baseline", np.c_[np.log(values[:, :2]), values[:, 2]]),
        ("covariates", np.c_[values[:, 3], np.eye(2)[np.arange(50) % 2]]),
    ):
        scaled = StandardScaler().fit(inputs[:30]).transform(inputs)
        expected = LogisticRegression().fit(scaled[:30], labels[:30]).predict_proba(scaled[30:])
        np.testing.assert_allclose(found[name].filter(regex="^p_"), expected, atol=1e-5)


def test_an_external_evaluation_has_the_plain_models_and_thresholds_of_training_also_from_a_pack(tmp_path, phantoms):
    def with_age(rows):
        return rows.assign(age=30 + rows.index % 7 * 5)

    own = {"manifest": edited(SMALL["manifest"], tmp_path / "train.csv", with_age), "covariates": ["age"]}
    run(IDH, "cross_validation", tmp_path, **SMALL | own)
    new = edited(phantoms(IDH, 1), tmp_path / "new.csv", lambda rows: with_age(rows)[:6].assign(patient_id=[*"aabbcc"]))
    packed = pack_bundle(IDH, tmp_path / "dist", tmp_path / "models")
    folds, pack = (
        run(IDH, "evaluation", tmp_path / name, manifest=new, model_dir=place / "models", target_specificity=0.8)
        for name, place in (("folds", tmp_path), ("pack", packed))
    )
    found, records = metrics(folds), [json.loads(one.read_text()) for one in tmp_path.glob("models/fold_*/model.json")]
    assert (set(found["versus"]), found["per_patient"]["cases"]) == ({"baseline", "covariates"}, 3)
    assert found["versus"] == metrics(pack)["versus"]
    ages, plain = table(new)["age"], [record["comparators"]["covariates"][0] for record in records]
    expected = np.mean([expit((ages - m["center"][0]) * m["weight"][1][0] + m["bias"][1]) for m in plain], axis=0)
    np.testing.assert_allclose(table(pack / "eval/covariates_predictions.csv")["p_mutant"], expected)
    threshold = np.mean([record["thresholds"]["by_class"][1][80 - 50] for record in records])
    mutants = probabilities(pack)["p_mutant"][(table(new)["label"] == "mutant").to_numpy()]
    assert metrics(pack)["at_specificity"]["thresholds"] == pytest.approx([threshold])
    assert metrics(pack)["at_specificity"]["sensitivity"] == (mutants > threshold).mean()
    low, high = metrics(tmp_path)["intervals"]["auc"]
    assert (
        f"**AUC {metrics(tmp_path)['auc']:.3f} (95% interval {low:.3f} to {high:.3f})"
        in (packed / "docs/README.md").read_text()
    )
