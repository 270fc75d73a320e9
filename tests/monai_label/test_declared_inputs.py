"""One server, with a model of the user's own question and two packs of 0.1.1."""

import pytest
from lesionkit.shipping.predictor import Predictor

from tests.helpers import BRAIN, IDH, STAGE2, TUMOR_TYPE, record, table
from tests.monai_label.cases import LIVE, case_folder, rows, same
from tests.monai_label.models import packed_by_0_1_1, with_own_question
from tests.monai_label.server import APP, serving

pytestmark = LIVE


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("declared") / "studies").mkdir()
    return folder


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return {bundle: packed_by_0_1_1(bundle, tmp_path_factory.mktemp("old")) for bundle in (STAGE2, TUMOR_TYPE)}


@pytest.fixture(scope="module")
def server(label_venv, once, old, studies):
    bundles = [*(pack for pack, _, _ in old.values()), with_own_question(once)[0]]
    with serving([APP / "start", "--studies", studies, "--device", "cpu", "--bundles", *bundles], studies.parent) as it:
        yield it


def stored(studies, name, case, columns=("flair", "t1c", "mask")):
    return case_folder(studies / name, {column: studies / case[column] for column in columns if case[column]})


def test_optional_sequences_and_covariates_give_the_runners_answer(server, studies, once):
    for case, expected in with_own_question(once)[1]:
        image = stored(studies, f"asked {case['case_id']}", case)
        server.set_info(image, Age=99, sex=case["sex"])
        answer = server.infer(IDH, image, age=case["age"] or None)
        assert answer["probabilities"] == same(expected)
        assert ("no scan was taken as t1c" in answer["message"]) == (not case["t1c"])
        assert (answer["inputs"]["age"], answer["inputs"]["sex"]) == (str(case["age"]), case["sex"])
        assert server.infer(IDH, image)["probabilities"] != same(expected)


def test_bad_covariates_and_two_candidates_are_refused(server, studies, once):
    case = with_own_question(once)[1][0][0]
    image = stored(studies, "refused", case)
    assert "covariate(s) sex" in server.refusal(IDH, image, age=50)
    assert "Female, Male" in server.refusal(IDH, image, age=50, sex="X")
    assert "not a number" in server.refusal(IDH, image, age="old", sex="Male")
    (studies / image / "t1ce.nii.gz").symlink_to(case["t1"])
    assert "named as t1c" in server.refusal(IDH, image, age=50, sex="Male")


@pytest.mark.parametrize("bundle", [STAGE2, TUMOR_TYPE])
def test_a_pack_of_0_1_1_gives_its_stored_probabilities(server, studies, old, bundle):
    _, case, expected = old[bundle]
    image = stored(studies, f"old {bundle}", case, [name for name in (*BRAIN, "adc", "mask") if name in case])
    assert server.infer(bundle, image, point_ras=case.get("point_ras"))["probabilities"] == same(expected)


def test_training_takes_its_question_from_the_options_and_the_model(server, studies, once):
    cases = rows(with_own_question(once)[0].parent / "cases.csv")
    for number, case in enumerate(cases):
        image = stored(studies, case["case_id"], case | {"t1c": number != 1 and case["t1c"]})
        grade = "G2" if case["label"] == "mutant" else "G3"
        server.set_info(image, label=grade, patient_id=image, shift=number - 3.5, site="AB"[number % 3 == 0])
    train = {"epochs": 1, "report": False, "classes": ["G2", "G3"], "fixed_ranges": {"flair": [0, 3000]}}

    def trained(status=200, **options):
        return server.json("POST", f"/train/{IDH}", {"run_sync": True}, body=train | options, status=status)

    assert "has `age` in its info" in trained(400)["detail"]
    assert "plain value" in trained(400, classes="[$1+1,b]")["detail"]
    run = trained(covariates="Shift", groups=["site"])["run"]
    folder = studies / "lesionkit/runs" / IDH / run
    takes = record(folder)["declaration"]
    assert (takes["sequences"], takes["optional_sequences"]) == (["flair", "t1c"], ["t1c"])
    assert (takes["fixed_ranges"], record(folder)["groups"]) == ({"flair": [0, 3000]}, ["site"])
    assert len(table(folder / "eval/splits.csv")) == len(cases)
    case = {name: cases[1][name] for name in ("flair", "mask")} | {"shift": -2.5}
    expected = Predictor(IDH, model_dir=folder / "models").predict(case)["probabilities"]
    assert server.infer(IDH, cases[1]["case_id"], run=run)["probabilities"] == same(expected)
    assert list(expected) == ["G2", "G3"]
