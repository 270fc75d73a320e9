import sys

import pytest
import torch

from tests.helpers import (
    BUNDLES,
    IDH,
    STAGE1,
    assert_same_weights,
    command,
    edited,
    finished,
    probabilities,
    run,
    table,
    weights,
)

SAVE_EACH_RANK = """
import os, torch
from ignite.engine import Events

class SaveEachRank:
    def attach(self, trainer):
        file = f"rank{os.environ['RANK']}.pt"
        trainer.add_event_handler(Events.COMPLETED, lambda: torch.save(trainer.network.state_dict(), file))
"""


def on_two_ranks(bundle, run_id, folder, overlays=(), **settings):
    (folder / "each_rank.py").write_text(SAVE_EACH_RANK)
    (folder / "each_rank.yaml").write_text("+train::handlers: [{_target_: each_rank.SaveEachRank}]")
    overlays = [BUNDLES / bundle / "configs/multi_gpu_train.json", folder / "each_rank.yaml", *overlays, "tiny"]
    under_torchrun(command(bundle, run_id, folder, overlays, **settings), folder)
    return [torch.load(folder / f"rank{rank}.pt") for rank in (0, 1)]


def under_torchrun(arguments, folder):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--rdzv_backend=c10d"]
    loopback = ["--rdzv_endpoint=127.0.0.1:0", "--local_addr=127.0.0.1"]
    finished([*torchrun, *loopback, *arguments[1:]], cwd=folder)


@pytest.fixture(autouse=True)
def on_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


def test_two_ranks_train_the_model_that_one_would(tmp_path, phantoms):
    roles = ["train"] * 17 + ["val"] * 3 + ["test"] * 5  # The last batch leaves one rank with no crop.
    manifest = edited(phantoms(), tmp_path / "cases.csv", lambda rows: rows[:25].assign(split=roles))
    (tmp_path / "plain.yaml").write_text("augmentation: null")
    settings = {"manifest": manifest, "epochs": 2, "precision": "fp32"}
    assert_same_weights(*on_two_ranks(IDH, "training", tmp_path, [tmp_path / "plain.yaml"], **settings))
    alone = run(IDH, "training", tmp_path / "alone", [tmp_path / "plain.yaml", "tiny"], **settings)
    assert len(probabilities(tmp_path)) == 5
    assert probabilities(tmp_path).to_numpy() == pytest.approx(probabilities(alone).to_numpy(), abs=1e-4)
    assert weights(tmp_path).keys() == weights(alone).keys()


def test_five_cases_on_two_ranks_get_one_row_each(tmp_path, trained, phantoms):
    manifest = edited(phantoms(IDH, 1), tmp_path / "cases.csv", lambda rows: rows[:5])
    settings = {"manifest": manifest, "model_dir": trained() / "models"}
    under_torchrun(command(IDH, "evaluation", tmp_path, (), **settings), tmp_path)
    assert probabilities(tmp_path).equals(probabilities(run(IDH, "evaluation", tmp_path / "alone", **settings)))


def test_two_ranks_end_with_equal_codebooks(tmp_path, phantoms):
    ranks = on_two_ranks(STAGE1, "training", tmp_path, manifest=phantoms(STAGE1), epochs=2)
    assert_same_weights(*ranks)
    assert ranks[0]["autoencoders.0.encoder.quantizer.codebook"].abs().max() > 0.5


def test_cross_validation_hands_whole_folds_to_ranks(tmp_path, studied):
    ranks = on_two_ranks(IDH, "cross_validation", tmp_path, manifest=studied / "cases.csv", folds=3, epochs=6)
    assert not torch.equal(ranks[0]["head.weight"], ranks[1]["head.weight"])
    assert table(tmp_path / "eval/splits.csv").equals(table(studied / "eval/splits.csv"))
    assert probabilities(tmp_path).to_numpy() == pytest.approx(probabilities(studied).to_numpy(), abs=0.02)
