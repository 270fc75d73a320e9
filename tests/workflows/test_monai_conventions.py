"""What MONAI's users expect of a bundle."""

import json
import os
import subprocess
import sys

import pytest
import torch
from lesionkit.errors import UserError
from lesionkit.models import find_model
from lesionkit.shipping.pack import pack_bundle
from monai.bundle import create_workflow
from monai.fl.client import MonaiAlgo
from monai.fl.utils.constants import ExtraItems, ModelType
from monai.fl.utils.exchange_object import ExchangeObject

from tests.helpers import (
    BRAIN,
    BUNDLES,
    IDH,
    SMALL,
    STAGE1,
    STAGE2,
    TUMOR_TYPE,
    assert_same_weights,
    command,
    config_files,
    edited,
    finished,
    metrics,
    probabilities,
    record,
    run,
    table,
    weights,
    with_places,
)


def rows_of(tmp_path, columns=("case_id", *BRAIN, "mask", "label")):
    return table(edited(SMALL["manifest"], tmp_path / "all.csv"))[list(columns)].to_dict("records")


def test_the_trainer_property_trains_and_saves_in_a_fresh_process(tmp_path):
    arguments = {"config_file": config_files(IDH, "training", ["tiny"]), **with_places(tmp_path, SMALL)}
    script = f"""
from monai.bundle import create_workflow
flow = create_workflow(workflow_type="train", **{arguments})
flow.trainer.run()
print(len(flow.train_dataset), len(flow.val_dataset), flow.trainer.state.epoch, flow.val_dataset[0]["label"])
"""
    assert finished([sys.executable, "-c", script], cwd=tmp_path).stdout.split()[-4:-1] == ["6", "2", "4"]
    assert len(probabilities(run(IDH, "inference", tmp_path, manifest=SMALL["manifest"]))) == 12


def test_a_trainer_without_data_says_so_and_never_replaces_a_model(tmp_path):
    def workflow(**settings):
        return create_workflow(
            config_file=config_files(IDH, "training", ["tiny"]),
            workflow_type="train",
            **with_places(tmp_path, settings),
        )

    with pytest.raises(UserError, match="There are no cases"):
        workflow().trainer.run()
    before = weights(run(IDH, "training", tmp_path, **SMALL))
    workflow(**SMALL).trainer.run()
    assert_same_weights(weights(tmp_path), before)
    assert find_model(tmp_path / "models/trainer_1").record.training.epochs == 4


def test_data_may_be_listed_in_place_of_a_manifest(tmp_path):
    rows, settings = rows_of(tmp_path), {name: value for name, value in SMALL.items() if name != "manifest"}
    by_manifest = run(IDH, "training", tmp_path / "manifest", **SMALL)
    listed = run(IDH, "training", tmp_path / "listed", **settings, **{"dataset#data": rows})
    assert_same_weights(weights(listed), weights(by_manifest))
    assert "phantom0" not in (listed / "models/model.json").read_text()
    run(IDH, "training", tmp_path, **settings, **{"train#dataset#data": rows[:8], "validate#dataset#data": rows[8:]})
    assert list(table(tmp_path / "eval/splits.csv")["split"]) == ["train"] * 8 + ["val"] * 4
    expected = probabilities(run(IDH, "inference", tmp_path, manifest=SMALL["manifest"]))[:2].to_numpy()
    as_monai_lists_them = [{"image": [row[name] for name in BRAIN], "mask": row["mask"]} for row in rows[:2]]
    assert probabilities(
        run(IDH, "inference", tmp_path, **{"dataset#data": as_monai_lists_them})
    ).to_numpy() == pytest.approx(expected)
    workflow = create_workflow(
        config_file=config_files(IDH, "inference"), workflow_type="infer", **with_places(tmp_path, {})
    )
    workflow.dataset_data = rows[:2]
    workflow.initialize()
    workflow.evaluator.run()
    assert workflow.evaluator.state.output["pred"].softmax(dim=1).numpy() == pytest.approx(expected, abs=1e-6)


def test_the_optimizers_rate_and_paths_take_monais_usual_overrides(tmp_path):
    (tmp_path / "own.yaml").write_text("train#handlers#3#log_dir: \"$@output_dir + '/x'\"")
    run(
        IDH,
        "training",
        tmp_path,
        ["tiny", tmp_path / "own.yaml"],
        **SMALL,
        warmup=0,
        cosine_decay=False,
        **{"optimizer#lr": 0.5e-3},
    )
    assert record(tmp_path)["training"]["history"][0]["learning_rate"] == 0.5e-3
    assert list((tmp_path / "eval/x").glob("events.*"))


@pytest.mark.parametrize("bundle", [IDH, STAGE1, STAGE2])
def test_evaluate_json_scores_the_stored_model_on_its_validation_split(tmp_path, trained, phantoms, bundle):
    overlay, places = BUNDLES / bundle / "configs/evaluate.json", {"model_dir": trained(bundle) / "models"}
    run(bundle, "run", tmp_path, [overlay], manifest=phantoms(bundle), seed=7, **places)
    found = json.loads((tmp_path / "eval/validation_metrics.json").read_text())
    validated = table(trained(bundle) / "eval/splits.csv").query("split == 'val'")["case_id"]
    assert list(table(tmp_path / "eval/validation_predictions.csv")["case_id"]) == list(validated)
    if bundle == STAGE1:
        assert found["mse"] == pytest.approx(record(trained(bundle))["validation"]["mse"])
    else:
        assert found["auc"] == pytest.approx(record(trained(bundle))["training"]["best"]["val_auc"], abs=0.05)


def test_the_evaluator_of_evaluate_json_has_the_stored_weights(tmp_path, trained, phantoms):
    files = config_files(IDH, "training", ["tiny", BUNDLES / IDH / "configs/evaluate.json"])
    settings = with_places(tmp_path, {"manifest": phantoms(), "model_dir": trained() / "models"})
    evaluator = create_workflow(config_file=files, workflow_type="train", **settings).evaluator
    evaluator.run()
    assert_same_weights(dict(evaluator.network.state_dict()), weights(trained()))


@pytest.mark.parametrize("bundle", [IDH, STAGE2])
def test_two_hospitals_with_averaged_weights_learn_the_phantoms(tmp_path, phantoms, trained, bundle):
    def client(site):
        own = edited(
            phantoms(bundle),
            tmp_path / f"{site}.csv",
            lambda rows: rows[rows["domain"] == rows.groupby("patient_id")["domain"].transform("first")].query(
                f"domain == '{site}'"
            ),
        )
        # At tiny's own rate, a schedule that starts again every five epochs is unstable for VariViT.
        more = {"stage1_dir": trained(STAGE1) / "models"} if bundle == STAGE2 else {"learning_rate": 7e-4}
        settings = with_places(tmp_path / site, {"manifest": own, "fold": "all"} | more)
        train = ["configs/train.json", "configs/variants/tiny.yaml"]
        algo = MonaiAlgo(
            str(BUNDLES / bundle),
            5,
            False,
            train,
            settings,
            [*train, "configs/evaluate.json"],
            dict(settings),
            best_model_filepath=str(tmp_path / site / "models/model.pt"),
        )
        algo.initialize({ExtraItems.CLIENT_NAME: site})
        return algo

    torch.manual_seed(0)
    clients = [client("1.5T"), client("3T")]
    shared = clients[0].get_weights().weights
    for _ in range(12):
        for algo in clients:
            algo.train(ExchangeObject(weights=shared))
        own = [algo.get_weights().weights for algo in clients]
        shared = {name: torch.stack([one[name].float() for one in own]).mean(dim=0) for name in shared}
    assert clients[1].evaluate(ExchangeObject(weights=shared)).metrics["auc"] >= 0.9
    assert clients[0].get_weights({ExtraItems.MODEL_TYPE: ModelType.BEST_MODEL}).weights.keys() == shared.keys()
    scores = metrics(run(bundle, "evaluation", tmp_path / "3T", manifest=phantoms(bundle, 1)))
    assert scores["auc"] >= 0.9
    assert scores["cases_seen_in_training"] is None  # The other hospital's patients are not known here.


def test_a_tracked_study_shows_its_curves_in_mlflow(tmp_path):
    from mlflow import MlflowClient

    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    finished(command(IDH, "cross_validation", tmp_path, **SMALL, tracking="mlflow"), cwd=tmp_path, env=environment)
    client = MlflowClient(f"sqlite:///{tmp_path}/eval/mlruns.db")
    runs = client.search_runs([client.get_experiment_by_name("monai_experiment").experiment_id])
    assert len(runs) == 3
    stored = json.loads(next((tmp_path / "models").rglob("model.json")).read_text())
    history = stored["training"]["history"]
    for logged, ours in (("train_loss", "train_loss"), ("loss", "val_loss")):  # An epoch is one update here.
        curves = [[point.value for point in client.get_metric_history(one.info.run_id, logged)] for one in runs]
        assert pytest.approx([epoch[ours] for epoch in history]) in curves
    assert (stored["components"], stored["settings"].keys() & {"run_name", "save_execute_config"}) == ({}, set())


@pytest.mark.parametrize("bundle", [IDH, TUMOR_TYPE, STAGE1, STAGE2])
def test_a_pack_passes_the_zoos_isort_and_black(tmp_path, bundle):
    (tmp_path / "setup.cfg").write_text("[isort]\nknown_first_party = models\nprofile = black\nline_length = 120")
    packed = pack_bundle(bundle, tmp_path / "models")
    checked = packed if bundle == IDH else packed / "scripts"  # The library is the same in all.
    for tool in (["isort"], ["black", "--skip-magic-trailing-comma", "--line-length", "120", "--workers", "1"]):
        result = subprocess.run(
            [sys.executable, "-m", *tool, "--check", checked], cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr


def test_a_bare_parser_builds_the_network_as_nvflares_server_does(tmp_path):
    code = (
        "import sys; from monai.bundle import ConfigParser; parser = ConfigParser(); parser.read_config(sys.argv[1]);"
        "parser['depth'] = 1; print(type(parser.get_parsed_content('network_def')).__name__)"
    )
    built = finished([sys.executable, "-c", code, BUNDLES / IDH / "configs/train.json"], cwd=tmp_path)
    assert built.stdout.split()[-1] == "IdhClassifier"


def test_the_four_training_configs_share_their_wiring():
    configs = [
        json.loads((BUNDLES / name / "configs/train.json").read_text()) for name in (IDH, TUMOR_TYPE, STAGE1, STAGE2)
    ]
    wiring = (
        "bundle_root",
        "manifest",
        "columns",
        "groups",
        "optional_sequences",
        "fixed_ranges",
        "covariates",
        "assembly",
        "assignment",
        "network",
        "schedule",
        "dataset",
        "store",
        "run",
        "training",
        "check",
        "cross_validation",
        "domain_shift",
    )
    for config in configs[1:]:
        assert {name: config[name] for name in wiring} == {name: configs[0][name] for name in wiring}
        assert config["train"]["trainer"] == configs[0]["train"]["trainer"]
    assert configs[0]["optimizer"] == configs[3]["optimizer"]
    for name in ("optimizer", "learner", "train", "validate", "report_page"):
        assert configs[0][name] == configs[1][name]
