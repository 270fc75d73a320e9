import pytest
import torch
from lesionkit.augmentation.brain import AugmentBrain
from lesionkit.compute.graphs import Graphed
from lesionkit.imaging.finishing import ZScored

from tests.features.encoders import timm_folder
from tests.helpers import IDH, STAGE1, STAGE2, NumpyGamma, edited, metrics, probabilities, record, run, table, weights

pytestmark = pytest.mark.gpu


def losses(folder):
    return [epoch["train_loss"] for epoch in record(folder)["training"]["history"]]


def distance(one, other):
    ours, theirs = weights(one), weights(other)
    return sum((ours[name] - theirs[name]).double().square().sum() for name in ours).sqrt()


@pytest.fixture
def unaugmented(tmp_path):
    (tmp_path / "plain.yaml").write_text("augmentation: null")
    return tmp_path / "plain.yaml"


@pytest.mark.parametrize(
    ("bundle", "settings"),
    [
        (IDH, {}),
        (IDH, {"batching": "cbs", "resident_gb": 0}),
        (IDH, {"precision": "fp16"}),
        (STAGE1, {"revive_codes": False}),
    ],
    ids=["ga", "cbs, streamed", "fp16", "stage 1"],
)
def test_the_graph_step_equals_the_plain_step(tmp_path, phantoms, unaugmented, bundle, settings):
    common = {
        "manifest": phantoms(bundle),
        "device": "cuda",
        "epochs": 4,
        "precision": "fp32",
        "learning_rate": 2e-4,
    } | settings
    fast = run(bundle, "training", tmp_path / "fast", [unaugmented, "tiny"], **common)
    plain = run(bundle, "training", tmp_path / "plain", [unaugmented, "tiny"], cuda_graph=False, **common)
    assert losses(fast) == pytest.approx(losses(plain), rel=2e-2 if bundle == STAGE1 else 2e-3)
    untrained = run(bundle, "training", tmp_path / "start", [unaugmented, "tiny"], **common | {"learning_rate": 1e-12})
    assert distance(fast, plain) < (0.3 if bundle == STAGE1 else 0.1) * distance(plain, untrained)


def test_the_compiled_padded_graph_step_equals_the_cpu_step(tmp_path, phantoms, unaugmented):
    common = {"manifest": phantoms(), "epochs": 3, "precision": "fp32"}
    fast = run(
        IDH, "training", tmp_path / "fast", [unaugmented, "tiny"], device="cuda", compile_from_updates=0, **common
    )
    assert losses(fast) == pytest.approx(
        losses(run(IDH, "training", tmp_path, [unaugmented, "tiny"], **common)), rel=2e-3
    )


def test_augmenting_in_half_precision_changes_next_to_nothing():
    noise, augment = torch.rand(3, 4, 12, 12, 12, device="cuda"), AugmentBrain(noise=0)
    images = torch.nn.functional.interpolate(noise, [96] * 3, mode="trilinear")
    draw = augment.draw(images)
    exact, half = (ZScored().batch(augment.apply(images.to(dtype), draw)) for dtype in (torch.float32, torch.float16))
    assert (exact - half).square().mean().sqrt() < 0.005


def test_a_replayed_augmentation_draws_anew():
    with torch.cuda.stream(torch.cuda.Stream()):
        augment, images = Graphed(AugmentBrain()), torch.rand(2, 4, 16, 16, 16, device="cuda")
        results = [augment(images) for _ in range(4)]
        assert len(augment.graphs) == 1
        assert len({result.sum().item() for result in results}) == 4


def test_an_augmentation_that_draws_from_numpy_draws_anew_in_every_update(tmp_path, phantoms):
    (own := tmp_path / "own.yaml").write_text("augmentation: {_target_: tests.helpers.NumpyGamma}")
    common = {"manifest": phantoms(), "device": "cuda", "epochs": 6, "precision": "fp32", "learning_rate": 2e-4}
    fast = run(IDH, "training", tmp_path / "fast", [own, "tiny"], **common)
    assert NumpyGamma.crops == 6 * record(fast)["training"]["cases"]["train"]
    plain = run(IDH, "training", tmp_path / "plain", [own, "tiny"], cuda_graph=False, **common)
    assert losses(fast) == pytest.approx(losses(plain), rel=2e-3)


def test_folds_at_once_learn_as_they_do_alone_and_resume(tmp_path, phantoms, interrupt, capsys):
    common = {"manifest": phantoms(), "device": "cuda", "epochs": 8, "folds": 3, "precision": "fp32"}
    alone = probabilities(run(IDH, "cross_validation", tmp_path / "1", folds_at_once=1, **common))
    interrupt(4, IDH, "cross_validation", tmp_path / "3", part="fold_1", folds_at_once=3, **common)
    for at_once in (0, 3):
        together = run(IDH, "cross_validation", tmp_path / str(at_once), folds_at_once=at_once, **common)
        assert probabilities(together).to_numpy() == pytest.approx(alone.to_numpy(), abs=0.02)
    assert capsys.readouterr().out.count("Resuming after epoch") == 3


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-3), ("fp16", 2e-2)])
def test_a_resumed_run_learns_as_an_unbroken_one(tmp_path, phantoms, interrupt, capsys, precision, tolerance):
    common = {"manifest": phantoms(), "device": "cuda", "epochs": 6, "precision": precision, "learning_rate": 2e-4}
    interrupt(4, IDH, "training", tmp_path, **common)
    run(IDH, "training", tmp_path, **common)
    assert "Resuming after epoch 3" in capsys.readouterr().out
    unbroken = run(IDH, "training", tmp_path / "unbroken", **common)
    assert losses(tmp_path) == pytest.approx(losses(unbroken), rel=tolerance)


@pytest.mark.parametrize(("first", "then"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_resumes_on_another_device(tmp_path, phantoms, interrupt, unaugmented, capsys, first, then):
    overlays, common = [unaugmented, "tiny"], {"manifest": phantoms(), "epochs": 4, "precision": "fp32"}
    interrupt(3, IDH, "training", tmp_path, overlays, device=first, **common)
    run(IDH, "training", tmp_path, overlays, device=then, **common)
    assert "Resuming after epoch 2" in capsys.readouterr().out
    unbroken = run(IDH, "training", tmp_path / "unbroken", overlays, **common)
    assert losses(tmp_path) == pytest.approx(losses(unbroken), rel=5e-3)


def test_features_fits_and_explains_on_the_gpu_as_on_the_cpu(tmp_path, phantoms):
    timm_folder(encoder := tmp_path / "encoder")
    manifest = edited(phantoms(seed=1), tmp_path / "cases.csv", lambda rows: rows.assign(age=40 + rows.index * 7 % 30))
    found = []
    for number, device in enumerate(["cuda", "cpu"]):
        folder = tmp_path / str(number)
        common = {"manifest": manifest, "device": device, "cache_dir": folder / "cache"}  # It holds the encoded cases.
        run(IDH, "cross_validation", folder, ["features"], encoder=encoder, covariates=["age"], folds=3, **common)
        tested = probabilities(folder).to_numpy()
        few = edited(manifest, folder / "few.csv", lambda rows: rows[:2])
        pushes = table(run(IDH, "explain", folder, **common | {"manifest": few}) / "eval/attention/measurements.csv")
        found.append((tested, pushes.groupby("case_id")["towards_mutant"].sum().to_numpy()))
    assert found[0][0] == pytest.approx(found[1][0], abs=1e-3)
    assert found[0][1] == pytest.approx(found[1][1], abs=1e-2)


def test_the_default_gpu_path_learns_and_its_model_predicts_the_same_on_the_cpu(tmp_path, phantoms):
    run(IDH, "training", tmp_path, manifest=phantoms(), device="cuda")
    assert metrics(tmp_path)["auc"] >= 0.9
    on_gpu = probabilities(tmp_path)
    on_cpu = probabilities(run(IDH, "inference", tmp_path, manifest=phantoms()))
    assert on_gpu.to_numpy() == pytest.approx(on_cpu.loc[on_gpu.index].to_numpy(), abs=1e-4)


def test_both_prostate_stages_learn_on_the_gpu(tmp_path, phantoms):
    first = run(STAGE1, "training", tmp_path / "1", manifest=phantoms(STAGE1), device="cuda")
    second = run(
        STAGE2, "training", tmp_path / "2", manifest=phantoms(STAGE2), device="cuda", stage1_dir=first / "models"
    )
    assert metrics(second)["auc"] >= 0.9
