"""A program that calls the library keeps its own settings."""

import gc

import torch
from lesionkit import Predictor, process

from tests.helpers import IDH, SMALL, run


def test_a_run_leaves_the_allocator_the_collector_and_the_random_state_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "reuse_freed_memory", None)
    process.tune_if_ours.cache_clear()
    monkeypatch.setattr(gc, "freeze", None)
    state = torch.get_rng_state()
    run(IDH, "training", tmp_path, **SMALL | {"epochs": 1})
    Predictor(IDH, model_dir=tmp_path / "models")
    assert torch.equal(torch.get_rng_state(), state)
