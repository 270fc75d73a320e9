"""The cache keeps to its limit, and no run depends on what other runs, or its user, do to it."""

import os
import shutil
import stat
from pathlib import Path

import pandas as pd
import pytest
from lesionkit.augmentation.perturbations import Perturbation
from lesionkit.imaging.cache_folder import entry_path, scratch_path, store, within_limit

from tests.features.encoders import timm_folder
from tests.helpers import IDH, SMALL, edited, run, table
from tests.segmenter import segmenter_folder

NAME = "ab" * 12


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


def test_what_a_killed_run_left_counts_toward_the_limit(tmp_path):
    left = [entry_path(scratch_path(tmp_path), NAME, ".crop"), tmp_path / f"ab/.{NAME}.crop.0123abcd.partial"]
    own = [tmp_path / f"mine/ab/{NAME}.crop", tmp_path / "ab/.notes.partial", tmp_path / "masks/patient.nii.gz"]
    for file in left + own:
        store(file, b"voxels")
        os.utime(file, (0, 0))
    with within_limit(tmp_path, 0):
        pass
    assert {file for file in tmp_path.rglob("*") if file.is_file()} == set(own)


@pytest.mark.parametrize("place", [lambda cache: cache, scratch_path])
def test_a_new_cache_is_closed_to_other_users(tmp_path, place):
    store(entry_path(place(tmp_path / "cache"), NAME, ".crop"), b"voxels")
    assert stat.S_IMODE((tmp_path / "cache").stat().st_mode) == 0o700


@pytest.fixture
def perturbed(once, phantoms, tmp_path, monkeypatch):
    """`perturbed(cache)` is the predictions of a run that keeps masks, crops, perturbed crops and features there."""

    def train(folder):
        timm_folder(folder / "encoder")
        manifest = edited(phantoms(), folder / "cases.csv", lambda rows: rows[:12])
        run(IDH, "training", folder, ["features"], manifest=manifest, encoder=folder / "encoder", folds=3)

    settings = {
        "model_dir": once("small features", train) / "models",
        "segmenter": segmenter_folder(once),
        "manifest": edited(phantoms(seed=1), tmp_path / "cases.csv", lambda rows: rows[:2].drop(columns="mask")),
        "workers": 1,
    }
    only = [Perturbation("gaussian", 30, 0, 1.0)]
    monkeypatch.setattr("lesionkit.evaluation.robustness.all_perturbations", lambda *_: only)

    def predictions(cache):
        folder = run(IDH, "robustness", tmp_path / f"run with {cache.name}", cache_dir=cache, **settings)
        return pd.concat(table(folder / "eval" / name) for name in ("predictions.csv", "robustness.csv"))

    return predictions


@pytest.mark.parametrize("owner, call", [(os, "scandir"), (Path, "open"), (Path, "replace")])
def test_the_cache_can_be_deleted_at_any_moment(perturbed, tmp_path, monkeypatch, owner, call):
    expected = perturbed(tmp_path / "kept")
    cache, original, deletions = tmp_path / "deleted", getattr(owner, call), []

    def deleting_first(path, *arguments, **options):
        if str(path).startswith(f"{cache}/") and cache.exists():
            deletions.append(path)
            shutil.rmtree(cache)
        return original(path, *arguments, **options)

    monkeypatch.setattr(owner, call, deleting_first)
    pd.testing.assert_frame_equal(perturbed(cache), expected)
    assert deletions
