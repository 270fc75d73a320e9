import json
import os
import sys

import pytest
import torch

from tests.helpers import (
    BUNDLES,
    IDH,
    STAGE1,
    assert_same_weights,
    command,
    config_files,
    edited,
    finished,
    probabilities,
    run,
    table,
    weights,
    with_places,
)

SAVE_EACH_RANK = """
import os, torch
from ignite.engine import Events

class SaveEachRank:
    def __init__(self, folder):
        self.folder = folder

    def attach(self, trainer):
        file = f"{self.folder}/rank{os.environ['RANK']}.pt"
        trainer.add_event_handler(Events.COMPLETED, lambda: torch.save(trainer.network.state_dict(), file))
"""


# Starting two ranks takes longer than these runs do. A process makes its group once, so the trainings share one.
THREE_RUNS = """
import json, sys, monai.bundle, torch.distributed

evaluation, *trainings = json.loads(sys.argv[1])
monai.bundle.run(**evaluation)
torch.distributed.init_process_group("gloo")
for training in trainings:
    monai.bundle.run(**training)
torch.distributed.destroy_process_group()
"""

pytestmark = pytest.mark.xdist_group("ranks")


def for_two_ranks(bundle, folder):
    """Overlays that train on all ranks, and leave each one's last weights in `folder`."""
    folder.mkdir(exist_ok=True)
    handler = {"_target_": "each_rank.SaveEachRank", "folder": str(folder)}
    (folder / "each_rank.json").write_text(json.dumps({"+train::handlers": [handler]}))
    return [BUNDLES / bundle / "configs/multi_gpu_train.json", folder / "each_rank.json", "tiny"]


def weights_of_ranks(folder):
    return [torch.load(folder / f"rank{rank}.pt") for rank in (0, 1)]


def under_torchrun(arguments, folder):
    (folder / "each_rank.py").write_text(SAVE_EACH_RANK)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--rdzv_backend=c10d"]
    loopback = ["--rdzv_endpoint=127.0.0.1:0", "--local_addr=127.0.0.1"]
    interface = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    finished([*torchrun, *loopback, *arguments], cwd=folder, env=os.environ | interface)


@pytest.fixture(scope="module")
def on_two_ranks(tmp_path_factory, phantoms, trained, studied):
    """A folder with one for each of three run ids."""
    folder = tmp_path_factory.mktemp("ranks")

    def arguments(bundle, run_id, **settings):
        overlays = [] if run_id == "evaluation" else for_two_ranks(bundle, folder / run_id)
        files = config_files(bundle, run_id, overlays)
        return {"run_id": run_id, "config_file": files, **with_places(folder / run_id, settings)}

    five = edited(phantoms(IDH, 1), folder / "five.csv", lambda rows: rows[:5])
    runs = [
        arguments(IDH, "evaluation", manifest=five, model_dir=trained() / "models"),
        arguments(STAGE1, "training", manifest=phantoms(STAGE1), epochs=2),
        arguments(IDH, "cross_validation", manifest=studied / "cases.csv", folds=3, epochs=6),
    ]
    (folder / "three_runs.py").write_text(THREE_RUNS)
    under_torchrun(["three_runs.py", json.dumps(runs)], folder)
    return folder


def test_two_ranks_train_the_model_that_one_would(tmp_path, phantoms):
    roles = ["train"] * 17 + ["val"] * 3 + ["test"] * 5  # The last batch leaves one rank with no crop.
    manifest = edited(phantoms(), tmp_path / "cases.csv", lambda rows: rows[:25].assign(split=roles))
    (tmp_path / "plain.yaml").write_text("augmentation: null")
    settings = {"manifest": manifest, "epochs": 2, "precision": "fp32"}
    overlays = [tmp_path / "plain.yaml", *for_two_ranks(IDH, tmp_path)]
    under_torchrun(command(IDH, "training", tmp_path, overlays, **settings)[1:], tmp_path)
    assert_same_weights(*weights_of_ranks(tmp_path))
    alone = run(IDH, "training", tmp_path / "alone", [tmp_path / "plain.yaml", "tiny"], **settings)
    assert len(probabilities(tmp_path)) == 5
    assert probabilities(tmp_path).to_numpy() == pytest.approx(probabilities(alone).to_numpy(), abs=1e-4)
    assert weights(tmp_path).keys() == weights(alone).keys()


def test_five_cases_on_two_ranks_get_one_row_each(tmp_path, on_two_ranks, trained):
    alone = run(IDH, "evaluation", tmp_path, manifest=on_two_ranks / "five.csv", model_dir=trained() / "models")
    assert probabilities(on_two_ranks / "evaluation").equals(probabilities(alone))


def test_two_ranks_end_with_equal_codebooks(on_two_ranks):
    ranks = weights_of_ranks(on_two_ranks / "training")
    assert_same_weights(*ranks)
    assert ranks[0]["autoencoders.0.encoder.quantizer.codebook"].abs().max() > 0.5


def test_cross_validation_hands_whole_folds_to_ranks(on_two_ranks, studied):
    ranks = weights_of_ranks(folder := on_two_ranks / "cross_validation")
    assert not torch.equal(ranks[0]["head.weight"], ranks[1]["head.weight"])
    assert table(folder / "eval/splits.csv").equals(table(studied / "eval/splits.csv"))
    assert probabilities(folder).to_numpy() == pytest.approx(probabilities(studied).to_numpy(), abs=0.02)
