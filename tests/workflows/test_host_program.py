"""A program that calls the library keeps its own settings, and its cache stays within its limit."""

import gc
import os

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


def test_the_cache_loses_what_was_used_least_recently_and_nothing_else(tmp_path):
    cache = tmp_path / "cache"

    def entries_after(**settings):
        run(IDH, "check", tmp_path, cache_dir=cache, **SMALL | settings)
        return set(cache.rglob("*.crop"))

    first = entries_after()
    second = entries_after(percentiles=[1, 99]) - first
    own = next(iter(first)).with_name("my.crop")
    own.write_text("mine")
    for entry in [*first, *second, own]:
        os.utime(entry, (0, 1000 + (entry in second)))
    assert entries_after() == first | second | {own}
    os.utime(own, (0, 0))
    left = entries_after(percentiles=[2, 98], cache_gb=2.02 * sum(one.stat().st_size for one in first) / 2**30)
    assert first | {own} < left and not left & second
    for entry in left:
        os.utime(entry, (0, 0))
    assert entries_after(cache_gb=0) == first | {own}
