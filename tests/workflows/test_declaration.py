"""A researcher's own question: other sequences, missing ones, fixed ranges, covariates and groups."""

import json

import nibabel as nib
import numpy as np
import onnxruntime
import pytest
import torch
from lesionkit import Predictor
from lesionkit.errors import UserError
from lesionkit.shipping.pack import pack_bundle
from lesionkit.shipping.verify import verify_bundle
from sklearn.metrics import roc_auc_score

from tests.helpers import (
    IDH,
    SMALL,
    STAGE1,
    STAGE2,
    STORED,
    assert_same_weights,
    edited,
    metrics,
    own_copy,
    probabilities,
    record,
    refusal,
    run,
    sample_data,
    save,
    table,
    weights,
)

OWN = {"sequences": "[flair,T1ce]", "optional_sequences": "[t1c]", "covariates": "[age,sex]"}


def clinical(rows):
    rows = rows.assign(
        Age=[str(30 + 4 * n) for n in range(len(rows))], Sex=(["Male", "female", "Female"] * 16)[: len(rows)]
    )
    rows.loc[[2, 5], "t1c"], rows.loc[3, "Age"] = "", "n/a"
    return rows.drop(columns=["t1", "t2"])


@pytest.fixture(scope="session")
def own_study(once):
    def study(folder):
        run(
            IDH,
            "cross_validation",
            folder,
            **SMALL | {"manifest": edited(SMALL["manifest"], folder / "cases.csv", clinical)},
            **OWN,
            report=True,
        )
        pack_bundle(IDH, folder, folder / "models", onnx=True)

    return once("own study", study)


def test_every_case_is_scored_by_its_groups_and_the_pack_describes_the_model(own_study):
    scores = metrics(own_study)
    assert scores["cases"] == 12
    assert {name: group["cases"] for name, group in scores["per_group"]["sex"].items()} == {"Female": 8, "Male": 4}
    assert {name: group["cases"] for name, group in scores["per_group"]["age"].items()} == {
        "up to 54": 6,
        "over 54": 5,
        "not given": 1,
    }
    assert "Without t1c" in (own_study / "eval/report.html").read_text()
    card = (own_study / IDH / "docs/README.md").read_text()
    for words in ("flair and t1c (t1c may be absent)", "age and sex", "sex: 0 for Female, 1 for Male"):
        assert words in card
    inputs = json.loads((own_study / IDH / "configs/metadata.json").read_text())["network_data_format"]["inputs"]
    assert [(name, one["num_channels"]) for name, one in inputs.items()] == [("image", 2), ("covariates", 2)]


def test_its_pack_passes_verify(own_study, tmp_path):
    with pytest.raises(SystemExit) as stopped:
        verify_bundle(own_copy(own_study / IDH, tmp_path), sample_data("meta_schema_20240725.json"))
    assert stopped.value.code == 0


def test_every_interface_gives_the_runners_probabilities(tmp_path, own_study):
    manifest, packed = own_study / "cases.csv", own_study / IDH
    expected = probabilities(run(IDH, "inference", tmp_path, manifest=manifest, model_dir=own_study / "models"))
    predictor, cases = Predictor(packed), table(manifest).to_dict("records")
    session, scripted = (
        onnxruntime.InferenceSession(packed / "models/model.onnx"),
        torch.jit.load(packed / "models/model.ts"),
    )
    for case, wanted in zip(cases, expected.to_numpy(), strict=True):
        case = {name: cell for name, cell in case.items() if cell == cell or name == "Age"}
        data = predictor.preprocessing(case)
        inputs = {"image": data["image"].as_tensor()[None], "covariates": data["covariates"][None]}
        exported = torch.from_numpy(session.run(None, {name: one.numpy() for name, one in inputs.items()})[0])
        for logits in (scripted(*inputs.values()).detach(), exported):
            np.testing.assert_allclose(logits.softmax(dim=1)[0], wanted, atol=1e-5)
    found = [list(answer["probabilities"].values()) for answer in predictor.predict_many(cases)]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    older = predictor.predict(cases[0] | {"Age": 70})["probabilities"]["mutant"]
    assert abs(older - expected["p_mutant"].iloc[0]) > 1e-4


@pytest.mark.parametrize("run_id", ["evaluation", "robustness", "explain"])
def test_the_other_run_ids_take_it(tmp_path, own_study, phantoms, run_id):
    new = edited(phantoms(IDH, 1), tmp_path / "new.csv", lambda rows: clinical(rows[:6]))
    run(IDH, run_id, tmp_path, manifest=new, model_dir=own_study / "models", report=True)
    if run_id == "explain":
        assert len(list(tmp_path.glob("eval/attention/*.nii.gz"))) == 6
    else:
        assert (metrics(tmp_path)["cases"], set(metrics(tmp_path)["per_group"])) == (6, {"age", "sex"})


def test_a_covariate_that_the_model_cannot_use_is_that_cases_error(tmp_path, own_study):
    def spoil(rows):
        rows.loc[0, "Sex"], rows.loc[1, "Age"], rows.loc[2, "Age"] = "M", ">90", "540"
        return rows[:4]

    manifest = edited(own_study / "cases.csv", tmp_path / "cases.csv", spoil)
    assert "2 of 4 case(s)" in refusal(IDH, "inference", tmp_path, manifest=manifest, model_dir=own_study / "models")
    said = table(tmp_path / "eval/predictions.csv")["message"]
    for message, words in zip(
        said, ("knows: Female, Male", "is not a number", "in their unit", "age is blank"), strict=True
    ):
        assert words in message
    case = table(own_study / "cases.csv").iloc[0].to_dict()
    with pytest.raises(UserError, match="knows: Female, Male"):
        Predictor(own_study / IDH).predict(case | {"Sex": "other"})
    with pytest.raises(UserError, match=r"needs the covariate\(s\) sex"):
        Predictor(own_study / IDH).predict({name: cell for name, cell in case.items() if name != "Sex"})


def test_the_test_cases_covariates_have_no_part_in_the_model(tmp_path, own_study):
    tested = table(own_study / "eval/splits.csv").query("fold == 0 and split == 'test'")["case_id"]

    def changed(rows):
        rows.loc[rows["case_id"].isin(tested), ["Age", "Sex"]] = "999", "Another"
        return rows

    manifest = edited(own_study / "cases.csv", tmp_path / "cases.csv", changed)
    run(IDH, "training", tmp_path, **SMALL | {"manifest": manifest}, **OWN)
    assert_same_weights(weights(tmp_path), torch.load(own_study / "models/fold_0/model.pt"))
    trained = table(manifest)[list(table(tmp_path / "eval/splits.csv")["split"] == "train")]
    assert float(weights(tmp_path)["encoder.center"][0]) == pytest.approx(trained["Age"].mean())
    assert metrics(tmp_path)["cases"] == len(tested)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"covariates": "[weight]"}, "lacks the column weight"),
        ({"covariates": "[label]"}, "label cannot be a sequence or a covariate"),
        ({"covariates": "[truth]", "columns": "{label:truth}"}, "would give the answer away"),
        ({"covariates": "[code]"}, "12 categories among 12 cases"),
        ({"covariates": "[psa]"}, "psa: '<0.1' is not a number"),
        ({"groups": "[weight]"}, "lacks the column weight"),
        ({"optional_sequences": "[dwi]"}, "A name in optional_sequences cannot be 'dwi'"),
        ({"sequences": "[flair,t1c,T1ce]"}, "t1c is given twice"),
        ({"fixed_ranges": "{t2:[5,1]}"}, "rising pair"),
        ({"fixed_ranges": {"t2": [0, 1e6]}}, "Is it in another unit?"),
    ],
)
def test_a_faulty_declaration_is_explained(tmp_path, settings, message):
    def more(rows):
        return rows.assign(truth=rows["label"], code=list("abcdefghijkl"), psa=["4,5"] * 11 + ["<0.1"])

    manifest = edited(SMALL["manifest"], tmp_path / "cases.csv", more)
    assert message in refusal(IDH, "training", tmp_path, **SMALL | {"manifest": manifest}, **settings)


def test_image_and_covariate_together_beat_either_alone(tmp_path, phantoms):
    """The class is the tumour's look in the young, and the other one in the old."""

    def with_age(rows):
        old = np.random.default_rng(len(rows)).permutation(len(rows)) % 2 == 1
        return rows.assign(
            age=np.where(old, 70, 30) + rows.index % 7,
            label=np.where((rows["label"] == "mutant") ^ old, "mutant", "wildtype"),
        )

    known, new = (edited(phantoms(IDH, seed), tmp_path / f"{seed}.csv", with_age) for seed in (0, 1))
    aucs = {}
    for name, covariates in (("image", []), ("both", ["age"])):
        run(IDH, "training", tmp_path / name, manifest=known, covariates=covariates, fold="all", epochs=40)
        aucs[name] = metrics(run(IDH, "evaluation", tmp_path / name, manifest=new))["auc"]
    age = roc_auc_score(table(new)["label"] == "mutant", table(new)["age"])
    assert aucs["both"] >= 0.9
    assert max(aucs["image"], age, 1 - age) <= 0.75


def test_a_model_learns_to_do_without_an_optional_sequence(tmp_path, phantoms):
    run(IDH, "training", tmp_path, manifest=phantoms(), optional_sequences=["t1c", "flair"], epochs=40)
    for absent in (["t1c"], ["flair"]):
        without = edited(phantoms(IDH, 1), tmp_path / "new.csv", lambda rows, absent=absent: rows.drop(columns=absent))
        assert metrics(run(IDH, "evaluation", tmp_path, manifest=without))["auc"] >= 0.9


def test_an_absence_that_gives_the_label_away_is_said(tmp_path, phantoms):
    manifest = edited(
        phantoms(), tmp_path / "cases.csv", lambda rows: rows.assign(t1c=rows["t1c"].where(rows["label"] == "wildtype"))
    )
    scores = metrics(run(IDH, "training", tmp_path, manifest=manifest, optional_sequences=["t1c"], epochs=1))
    assert scores["absence_alone"]["t1c"]["auc"] == 1
    assert any("The absence of t1c alone predicts the label" in warning for warning in scores["warnings"])


def test_a_fixed_range_keeps_the_physical_values(tmp_path):
    manifest = edited(STORED / "prostate/risk.csv", tmp_path / "cases.csv", lambda rows: rows[:1])
    run(STAGE2, "check", tmp_path, manifest=manifest, fixed_ranges="{ADC:[0,1000]}", save_crops=True)
    crop = nib.load(next(tmp_path.glob("eval/crops/*"))).get_fdata()
    np.testing.assert_allclose(
        crop[..., 1] * 1000, nib.load(table(manifest)["adc"][0]).get_fdata()[6:22, 6:22, 1:4], atol=0.2
    )
    assert crop[..., 0].max() == 1


@pytest.mark.parametrize("sequences", [["t2"], ["t2", "adc", "dwi"]])
def test_both_prostate_stages_take_any_number_of_sequences(tmp_path, sequences):
    def with_dwi(rows):
        scans = map(nib.load, rows["adc"])
        rows["dwi"] = [save(tmp_path / f"{n}.nii.gz", 300 - one.get_fdata(), one.affine) for n, one in enumerate(scans)]
        rows.loc[1, "dwi"] = ""
        return rows.assign(psa=rows.index % 5)

    manifest, optional = edited(STORED / "prostate/risk.csv", tmp_path / "cases.csv", with_dwi), sequences[2:]
    common = {"manifest": manifest, "folds": 3, "epochs": 2, "report": True, "channels": [4, 8, 8], "codes": 8}
    first = run(STAGE1, "training", tmp_path / "1", **common, sequences=sequences, optional_sequences=optional)
    run(STAGE2, "training", tmp_path, **common, stage1_dir=first / "models", width=16, covariates=["psa"])
    assert record(tmp_path)["declaration"]["sequences"] == sequences
    last = len(sequences) - 1
    assert torch.equal(
        weights(first)[f"autoencoders.{last}.encoder.quantizer.codebook"],
        weights(tmp_path)[f"network.tokenizers.{last}.encoder.quantizer.codebook"],
    )
    expected = probabilities(run(STAGE2, "inference", tmp_path, manifest=manifest))
    run(STAGE2, "explain", tmp_path, manifest=manifest)
    assert len(list(tmp_path.glob("eval/attention/dwi/*"))) == (17 if optional else 0)
    packed = pack_bundle(STAGE2, tmp_path / "pack", tmp_path / "models")
    data = Predictor(packed).preprocessing(table(manifest).iloc[0].to_dict())
    logits = torch.jit.load(packed / "models/model.ts")(data["image"].as_tensor()[None], data["covariates"][None])
    np.testing.assert_allclose(logits.softmax(dim=1)[0].detach(), expected.iloc[0], atol=1e-5)


def test_fine_tuning_takes_the_declaration_of_the_initial_model(tmp_path, own_study, phantoms):
    new = edited(phantoms(IDH, 1), tmp_path / "new.csv", clinical)
    settings = {"manifest": new, "initial_model": own_study / "models/fold_0", "epochs": 1, "learning_rate": 1e-9}
    start = torch.load(own_study / "models/fold_0/model.pt")["network.blocks.0.attn.qkv.weight"]
    for name, more, covariates in (("same", {}, ["age", "sex"]), ("other", {"covariates": ["age"]}, ["age"])):
        tuned = run(IDH, "training", tmp_path / name, [], **settings, **more)
        assert [one["name"] for one in record(tuned)["declaration"]["covariates"]] == covariates
        torch.testing.assert_close(weights(tuned)["network.blocks.0.attn.qkv.weight"], start)
