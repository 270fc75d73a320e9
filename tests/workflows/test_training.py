import shutil
import subprocess
import time

import pytest
from lesionkit.files import exclusive
from monai.bundle import ConfigWorkflow
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.helpers import (
    BUNDLES,
    IDH,
    STAGE1,
    STAGE2,
    TUMOR_TYPE,
    assert_same_weights,
    command,
    edited,
    metrics,
    record,
    refusal,
    run,
    table,
    weights,
)


@pytest.mark.parametrize("bundle", [IDH, TUMOR_TYPE, STAGE2])
def test_tiny_learns_phantoms_that_it_has_not_seen(tmp_path, trained, phantoms, bundle):
    run(bundle, "evaluation", tmp_path, manifest=phantoms(bundle, seed=1), model_dir=trained(bundle) / "models")
    assert metrics(tmp_path)["auc"] >= 0.9
    assert metrics(tmp_path)["cases_seen_in_training"] == 0


def test_training_logs_its_curves_and_tests_on_the_test_split_alone(trained):
    folder = trained()
    splits, training = table(folder / "eval/splits.csv"), record(folder)["training"]
    assert list(table(folder / "eval/predictions.csv")["case_id"]) == list(splits.query("split == 'test'")["case_id"])
    (events,) = (folder / "eval/tensorboard").rglob("events.*")
    logged = [event.value for event in EventAccumulator(str(events)).Reload().Scalars("val/loss")]
    assert logged == pytest.approx([epoch["val_loss"] for epoch in training["history"]])


@pytest.mark.parametrize(("validating", "chosen"), [(10, True), (9, False), (3, False)])
def test_validation_chooses_the_epoch_only_with_five_patients_of_each_class(tmp_path, phantoms, validating, chosen):
    def with_wrong_labels_in_validation(rows):
        rows.loc[: validating - 1, "label"] = rows["label"].map({"mutant": "wildtype", "wildtype": "mutant"})
        return rows.assign(split=["val"] * validating + ["train"] * (40 - validating) + ["test"] * 8)

    manifest = edited(phantoms(), tmp_path / "cases.csv", with_wrong_labels_in_validation)
    training = record(run(IDH, "training", tmp_path, manifest=manifest, epochs=15))["training"]
    best = max(training["history"], key=lambda epoch: (epoch["val_auc"], -epoch["val_loss"]))["epoch"]
    assert best < 15
    assert training["best"]["epoch"] == (best if chosen else 15)
    assert any("too few to choose an epoch by" in warning for warning in metrics(tmp_path)["warnings"]) is not chosen


@pytest.mark.parametrize("bundle", [IDH, TUMOR_TYPE, STAGE1, STAGE2])
def test_the_configs_have_monais_properties(trained, bundle):
    for name, kind in (("train.json", "train"), ("inference.json", "infer")):
        file = str(BUNDLES / bundle / "configs" / name)
        workflow = ConfigWorkflow(file, workflow_type=kind, model_dir=str(trained(bundle) / "models"))
        workflow.initialize()
        assert workflow.check_properties() == []


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path, phantoms):
    settings = {"manifest": phantoms(), "epochs": 12, "checkpoint_seconds": 0}
    with subprocess.Popen(
        command(IDH, "training", tmp_path, **settings), stdout=subprocess.DEVNULL, cwd=tmp_path
    ) as process:
        while not (tmp_path / "models/resume.pt").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "models/model.pt").exists()
    run(IDH, "training", tmp_path, **settings)
    assert_same_weights(weights(tmp_path), weights(run(IDH, "training", tmp_path / "unbroken", **settings)))
    assert not (tmp_path / "models/resume.pt").exists()


def test_stage_1_resumes_with_its_record_of_code_use(tmp_path, phantoms, interrupt, capsys):
    settings = {"manifest": phantoms(STAGE1), "epochs": 5}
    interrupt(3, STAGE1, "training", tmp_path, **settings)
    run(STAGE1, "training", tmp_path, **settings)
    assert "Resuming after epoch 2" in capsys.readouterr().out
    assert_same_weights(weights(tmp_path), weights(run(STAGE1, "training", tmp_path / "unbroken", **settings)))


def test_resuming_with_other_settings_or_data_is_refused(tmp_path, phantoms, interrupt):
    interrupt(2, IDH, "training", tmp_path, manifest=phantoms(), epochs=3)
    assert "epochs was 3, and is now 4" in refusal(IDH, "training", tmp_path, manifest=phantoms(), epochs=4)
    fewer = edited(phantoms(), tmp_path / "fewer.csv", lambda rows: rows[1:])
    assert "case phantom0_0000 is gone" in refusal(IDH, "training", tmp_path, manifest=fewer, epochs=3)
    assert (tmp_path / "models/resume.pt").exists()


def test_a_finished_model_is_replaced_only_when_asked_and_only_by_a_finished_one(
    tmp_path, trained, phantoms, interrupt
):
    shutil.copytree(trained() / "models", tmp_path / "models")
    assert "--overwrite true" in refusal(IDH, "training", tmp_path, manifest=phantoms(), overwrite="false")
    interrupt(2, IDH, "training", tmp_path, manifest=phantoms(), epochs=2, overwrite="true")
    assert_same_weights(weights(tmp_path), weights(trained()))
    run(IDH, "training", tmp_path, manifest=phantoms(), epochs=2, overwrite="true")
    assert record(tmp_path)["settings"]["epochs"] == 2


def test_a_second_run_on_the_folder_is_refused(tmp_path, phantoms):
    with exclusive(tmp_path / "models"):
        assert "Another run is using" in refusal(IDH, "training", tmp_path, manifest=phantoms())


def test_all_bad_cases_are_listed_at_once_or_skipped_and_recorded(tmp_path, phantoms):
    def spoil(rows):
        rows.loc[3, "t2"], rows.loc[8, "mask"], rows.loc[9, "label"] = "gone.nii.gz", "", ""
        return rows

    manifest = edited(phantoms(), tmp_path / "cases.csv", spoil)
    message = refusal(IDH, "training", tmp_path, manifest=manifest)
    assert "phantom0_0003: t2:" in message
    assert "phantom0_0008: there is no mask" in message
    run(IDH, "training", tmp_path, manifest=manifest, epochs=1, skip_bad_cases=True)
    assert set(metrics(tmp_path)["excluded"]) == {"phantom0_0003", "phantom0_0008", "phantom0_0009"}


@pytest.mark.parametrize(
    ("overlays", "classes"), [(["tiny"], {"glioma", "metastasis"}), (["paper", "tiny"], {"metastasis"})]
)
def test_small_lesions_are_left_out_and_flagged(tmp_path, phantoms, overlays, classes):
    manifest = phantoms(TUMOR_TYPE)
    run(TUMOR_TYPE, "training", tmp_path, overlays, manifest=manifest, epochs=1, min_extent_mm=66)
    excluded = table(manifest).set_index("case_id").loc[list(metrics(tmp_path)["excluded"])]
    assert (set(excluded["label"]), len(excluded)) == (classes, 8 * len(classes))
    predictions = table(run(TUMOR_TYPE, "inference", tmp_path, manifest=manifest) / "eval/predictions.csv")
    assert list(predictions["message"].str.contains("out of range", na=False)) == list(predictions["crop_size"] == 64)


def test_a_streamed_cohort_trains_to_the_same_weights(tmp_path, phantoms):
    runs = [
        run(IDH, "training", tmp_path / str(gb), ["cbs", "tiny"], manifest=phantoms(), epochs=2, resident_gb=gb)
        for gb in (1, 0.001)
    ]
    assert_same_weights(*map(weights, runs))


def test_a_nan_loss_stops_the_run_and_keeps_the_best_model(tmp_path, phantoms):
    (tmp_path / "explode.yaml").write_text("schedule: \"$lambda update, updates: 1 if update < 10 else float('nan')\"")
    message = refusal(IDH, "training", tmp_path, [tmp_path / "explode.yaml", "tiny"], manifest=phantoms(), epochs=9)
    assert "became NaN in epoch 3" in message
    assert record(tmp_path)["training"]["best"]["epoch"] <= 2
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path).values())


def test_a_given_split_is_kept_even_with_a_class_missing_from_validation(tmp_path, phantoms):
    roles = ["val", "train", "val", *["train"] * 37, *["test"] * 8]
    manifest = edited(phantoms(), tmp_path / "cases.csv", lambda rows: rows.assign(split=roles))
    run(IDH, "training", tmp_path, manifest=manifest, epochs=2)
    assert list(table(tmp_path / "eval/splits.csv")["split"]) == roles
    assert record(tmp_path)["training"]["best"]["val_auc"] is None


def test_fold_all_keeps_no_test_split(tmp_path, phantoms):
    run(IDH, "training", tmp_path, manifest=phantoms(), epochs=1, fold="all")
    assert set(table(tmp_path / "eval/splits.csv")["split"]) == {"train", "val"}


def test_a_swapped_network_trains_and_predicts(tmp_path, phantoms):
    (tmp_path / "dense.yaml").write_text(
        "network_def: {_target_: DenseNet, spatial_dims: 3, in_channels: 4, out_channels: 2, "
        "block_config: [1], init_features: '@width'}"
    )
    run(IDH, "training", tmp_path, [tmp_path / "dense.yaml", "tiny"], manifest=phantoms(), epochs=1)
    tested = table(tmp_path / "eval/predictions.csv").set_index("case_id")["p_mutant"]
    again = table(run(IDH, "inference", tmp_path, manifest=phantoms()) / "eval/predictions.csv").set_index("case_id")[
        "p_mutant"
    ]
    assert again[tested.index].to_numpy() == pytest.approx(tested.to_numpy(), abs=1e-5)
