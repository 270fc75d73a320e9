import pytest
from filelock import FileLock
from lesionkit.files import sha256
from lesionkit.shipping.predictor import Predictor

from tests.helpers import BRAIN, IDH, STAGE2, table
from tests.monai_label.cases import LIVE, case_folder, rows, same, stacked
from tests.monai_label.server import wait_for

pytestmark = LIVE
TRAIN = f"/train/{IDH}"


@pytest.fixture(scope="module")
def cohort(server, studies, phantoms):
    """Eleven folders and one 4D file. Images 0 and 2 are of one patient."""
    cases = rows(phantoms(IDH, seed=1))[:12]
    for row in cases[1:]:
        case_folder(studies / row["case_id"], {name: row[name] for name in [*BRAIN, "mask"]})
    first = cases[0]
    scan = stacked(studies.parent / "stack.nii.gz", first, BRAIN)
    server.json("PUT", "/datastore/image", {"image": first["case_id"]}, [("file", scan)])
    server.json("PUT", "/datastore/label", {"image": first["case_id"]}, [("label", first["mask"])])
    cases[2]["patient_id"] = first["patient_id"]
    for row in cases:
        server.set_info(row["case_id"], label=row["label"], patient_id=row["patient_id"])
    return cases


@pytest.fixture
def runs(studies):
    return studies / "lesionkit" / "runs" / IDH


def refusal(server, **options):
    return server.json("POST", TRAIN, {"run_sync": True}, body=options, status=400)["detail"]


def offered(server):
    return server.json("GET", "/info/")["models"][IDH]["config"]["run"]


def test_a_new_model_is_trained_beside_the_served_one(server, cohort, runs, packed, by_runner):
    before = sha256(packed[IDH] / "models/model.pt")
    server.json("POST", TRAIN, body={"name": "tuned", "start_from": "bundle", "epochs": 2, "folds": 3})
    wait_for(lambda: server.json("GET", "/train/")["status"] not in ("SUBMITTED", "RUNNING"))
    task = server.json("GET", "/train/")
    assert task["status"] == "DONE", task["details"]

    splits = table(runs / "tuned/eval/splits.csv")
    assert dict(zip(splits.case_id, splits.patient_id, strict=True)) == {r["case_id"]: r["patient_id"] for r in cohort}
    assert splits.groupby("patient_id").split.nunique().max() == 1
    assert offered(server) == ["bundle", "tuned"]
    assert "auc" in server.json("GET", "/info/")["train_stats"][IDH]["tuned"]

    row = cohort[0]
    expected = Predictor(IDH, model_dir=runs / "tuned/models").predict({name: row[name] for name in [*BRAIN, "mask"]})
    assert server.infer(IDH, row["case_id"], run="tuned")["probabilities"] == same(expected["probabilities"])
    assert server.infer(IDH, row["case_id"])["probabilities"] == same(by_runner()[1])
    assert sha256(packed[IDH] / "models/model.pt") == before
    assert "already holds a finished model" in refusal(server, name="tuned")


def test_stage_2_trains_on_the_served_stage_1(server, studies, phantoms, cohort):
    cases = rows(phantoms(STAGE2, seed=1))
    for row in cases:
        row["image"] = case_folder(studies / f"prostate {row['case_id']}", {name: row[name] for name in ("t2", "adc")})
        server.set_info(row["image"], **{name: row[name] for name in ("label", "patient_id", "point_ras")})
    options = {"epochs": 1, "folds": 3, "width": 32, "depth": 1, "heads": 2, "report": False}
    run = server.json("POST", f"/train/{STAGE2}", {"run_sync": True}, body=options)["run"]
    folder = studies / "lesionkit" / "runs" / STAGE2 / run
    assert set(table(folder / "eval/splits.csv").case_id) == {row["image"] for row in cases}
    assert cohort[1]["case_id"] in set(table(folder / "left_out.csv").case_id)
    tested = table(folder / "eval/predictions.csv").iloc[0]
    assert server.infer(STAGE2, tested["case_id"], run=run)["probabilities"]["high"] == same(tested["p_high"])


def test_the_reason_for_a_failed_training_reaches_the_client(server, cohort):
    assert refusal(server, start_from="bundle", folds=9).startswith("Too few patients for --folds 9")


def test_training_can_be_stopped(server, cohort, runs):
    server.json("POST", TRAIN, body={"name": "endless", "start_from": "bundle", "epochs": 100_000, "folds": 3})
    wait_for(lambda: (runs / "endless/models/run.json").exists() or server.json("GET", "/train/")["status"] == "ERROR")
    assert server.json("DELETE", "/train/")["status"] == "STOPPED"
    with FileLock(runs / "endless/models/.lock", timeout=10):  # The training holds it for as long as it lives.
        assert "endless" not in offered(server)


def test_an_image_of_an_unknown_patient_is_refused(server, cohort):
    row = cohort[1]
    server.set_info(row["case_id"], patient_id="")
    message = refusal(server)
    server.set_info(row["case_id"], patient_id=row["patient_id"])
    assert "no `patient_id`" in message
    assert row["case_id"] in message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_epochs": 1}, "Did you mean epochs?"),
        ({"overwrite": True}, "cannot be 'overwrite'"),
        ({"model_dir": "elsewhere"}, "cannot be 'model_dir'"),
        ({"epochs": "$1 + 1"}, "plain value"),
        ({"name": "../up"}, "letters, digits"),
        ({"start_from": "nothing"}, "Valid: bundle"),
    ],
)
def test_bad_options_are_refused(server, options, message):
    assert message in refusal(server, **options)
