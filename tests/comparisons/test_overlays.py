from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from lesionkit.augmentation.perturbations import KINDS
from lesionkit.errors import UserError
from lesionkit.learners.gradient.trainer import FastTrainer
from lesionkit.phantoms.cohort import write_phantoms
from lesionkit.workflows.entry import load_config
from lesionkit.workflows.papers import run_paper

from tests.features.encoders import timm_folder
from tests.helpers import BUNDLES, IDH, STAGE1, STAGE2, TUMOR_TYPE, edited, probabilities, run

NETWORKS, METHODS = ("resnet50", "vit3d", "hybrid_vit"), ("bigaug", "prostadv", "jigen")
# The brain bundles share most of their overlays word for word.
DISTINCT = {file.read_text(): file for file in sorted(BUNDLES.glob("*/configs/variants/*.yaml"), reverse=True)}
ALONE = sorted((file.parents[2].name, file.stem) for file in DISTINCT.values() if file.stem != "tiny")
PAIRS = [(STAGE2, "+".join(pair)) for pair in product(NETWORKS, METHODS)]
# A network is tried with a method. `bigaug` meets no network, except in a GPU's streams.
ON_THE_CPU = [(bundle, name, "cpu") for bundle, name in ALONE + PAIRS if name not in NETWORKS and "+bigaug" not in name]
ON_A_GPU = [pytest.param(bundle, name, "cuda", marks=pytest.mark.gpu) for bundle, name in ALONE + PAIRS]
CLASSES = {
    "subtypes": ["glioblastoma", "astrocytoma", "oligodendroglioma"],
    "significance": ["insignificant", "significant"],
}


def files(bundle, overlays):
    return [BUNDLES / bundle / f"configs/variants/{name}.yaml" for name in overlays]


@pytest.mark.parametrize(("bundle", "overlay", "device"), [*ON_THE_CPU, *ON_A_GPU])
def test_every_overlay_trains_reloads_and_predicts(tmp_path, phantoms, trained, bundle, overlay, device):
    if overlay in CLASSES:
        manifest = write_phantoms(bundle, tmp_path / "cohort", 12, seed=2, classes=CLASSES[overlay])
    else:
        manifest = edited(phantoms(bundle, seed=1), tmp_path / "cases.csv", lambda rows: rows[:12])
    settings = {"manifest": manifest, "device": device}
    needs_stage1 = bundle == STAGE2 and not overlay.startswith((*NETWORKS, "features"))
    more = {"stage1_dir": trained(STAGE1) / "models"} if needs_stage1 else {}
    if (bundle, overlay) == (IDH, "features"):  # Stage 2 has the default encoder, and half the sequences to encode.
        timm_folder(tmp_path / "encoder")
        more = {"encoder": tmp_path / "encoder"}
    if needs_stage1 and overlay == "paper":
        more = {
            "stage1_dir": run(STAGE1, "training", tmp_path / "1", ["paper", "tiny"], epochs=1, **settings) / "models"
        }
    run(
        bundle,
        "training",
        tmp_path,
        [*overlay.split("+"), "tiny"],
        epochs=1 if device == "cpu" else 4,
        folds=3,
        **settings,
        **more,
    )
    tested = pd.read_csv(tmp_path / "eval/predictions.csv", index_col="case_id").filter(regex="^(p|mse)_")
    again = pd.read_csv(run(bundle, "evaluation", tmp_path, **settings) / "eval/predictions.csv", index_col="case_id")
    assert tested.shape[1] >= 2
    np.testing.assert_allclose(again.loc[tested.index, tested.columns], tested, atol=1e-4, equal_nan=False)


@pytest.mark.parametrize(
    ("bundle", "overlay"),
    [
        *((IDH, name) for name in ("resnet18", "pix2struct", "pos_independent", "pos_learned", "pos_relative")),
        *((STAGE2, name) for name in NETWORKS),
    ],
)
def test_every_network_scripts(bundle, overlay):
    network = load_config(BUNDLES / bundle, "train.json", files(bundle, [overlay, "tiny"]))["network_def"].eval()
    image = torch.rand(2, 4, 20, 20, 20) if bundle == IDH else torch.rand(2, 2, 16, 16, 3)
    torch.testing.assert_close(torch.jit.script(network)(image), network(image))


@pytest.mark.parametrize(("overlay", "millions"), [("resnet18", 33.2), ("pix2struct", 34.9), ("vanilla_vit", 27.6)])
def test_full_sizes_are_the_papers(overlay, millions):
    network = load_config(BUNDLES / IDH, "train.json", files(IDH, [overlay]))["network_def"]
    assert sum(one.numel() for one in network.parameters()) / 1e6 == pytest.approx(millions, abs=0.05)


def test_jigsaw_weights_reach_the_classifier(tmp_path, phantoms, monkeypatch):
    states, train = [], FastTrainer.run

    def watched(trainer):
        before = {name: value.clone() for name, value in trainer.network.state_dict().items()}
        train(trainer)
        states.append((before, trainer.network.state_dict()))

    monkeypatch.setattr(FastTrainer, "run", watched)
    run(STAGE2, "training", tmp_path, ["resnet50", "jigen", "tiny"], manifest=phantoms(STAGE2, 1), epochs=1, folds=3)
    (fresh, puzzled), (start, _) = states
    assert (len(puzzled["fc.bias"]), len(start["fc.bias"])) == (31, 3)
    assert torch.equal(start["conv1.weight"], puzzled["conv1.weight"])
    assert not torch.equal(start["conv1.weight"], fresh["conv1.weight"])


@pytest.mark.parametrize(
    ("bundle", "only", "tables"),
    [
        (TUMOR_TYPE, ["cbs", "pos_learned"], ["networks", "positions"]),
        (STAGE2, ["vit3d"], ["robustness", "generalisation"]),
    ],
)
def test_a_papers_command_runs_to_its_tables_and_resumes(tmp_path, monkeypatch, phantoms, bundle, only, tables):
    for kind, (change, levels) in KINDS.items():
        monkeypatch.setitem(KINDS, kind, (change, levels[-1:]))
    manifest = edited(phantoms(bundle, 1), tmp_path / "cases.csv")
    settings = {"manifest": manifest, "epochs": "1", "folds": "2", "report": "false", "device": "cpu"}
    text = run_paper(bundle, tmp_path, ["tiny"], only, settings)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("model.pt")}
    assert run_paper(bundle, tmp_path, ["tiny"], only, settings) == text
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("model.pt")}
    for table in tables:
        scores = pd.read_csv(tmp_path / "tables" / table / "comparison_scores.csv")
        assert (scores["Run"][0], len(scores), "Training time" in scores) == ("ours", 2, True)
    assert len(probabilities(tmp_path / "cross_validation/ours")) == 24
    with pytest.raises(UserError, match="A comparison cannot be"):
        run_paper(bundle, tmp_path, [], ["resnet"], settings)
