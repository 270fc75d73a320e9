import gzip
import resource
import shutil
import subprocess
import sys

import nibabel as nib
import pytest

from tests.helpers import (
    IDH,
    ROOT,
    assert_same_weights,
    command,
    edited,
    finished,
    probabilities,
    refusal,
    run,
    table,
    weights,
)


def test_kills_at_random_moments_each_resume_to_the_unbroken_weights(tmp_path, phantoms):
    finished([sys.executable, "-m", "tests.workflows.kill_repeatedly", tmp_path, phantoms(IDH, 1), 8], cwd=ROOT)
    for number in range(8):
        assert_same_weights(weights(tmp_path / f"killed{number}"), weights(tmp_path / "unbroken"))
        assert probabilities(tmp_path / f"killed{number}").equals(probabilities(tmp_path / "unbroken"))


@pytest.mark.parametrize("checkpoint_seconds", [0, 999], ids=["at a checkpoint", "at the model"])
def test_a_full_disk_is_explained_and_damages_nothing(tmp_path, trained, phantoms, checkpoint_seconds):
    shutil.copytree(trained(), tmp_path, dirs_exist_ok=True)
    before = {path: path.read_bytes() for path in [*tmp_path.glob("models/model.*"), *tmp_path.glob("eval/*.*")]}
    settings = {"manifest": phantoms(), "epochs": 2, "overwrite": True, "checkpoint_seconds": checkpoint_seconds}
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, usual[1]))
    try:
        message = refusal(IDH, "training", tmp_path, **settings)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert "The disk is full" in message
    assert {path: path.read_bytes() for path in before} == before
    assert not list(tmp_path.rglob("*.partial"))
    run(IDH, "training", tmp_path, **settings)
    assert (tmp_path / "models/model.pt").read_bytes() != before[tmp_path / "models/model.pt"]


def test_oversized_scans_are_refused_under_a_memory_cap(tmp_path, phantoms):
    for name, side in (("over", 4000), ("under", 1000)):  # The second is within the limit, but not within the cap.
        header = nib.Nifti1Header()
        header.set_data_shape([side] * 3)
        (tmp_path / f"{name}.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(400)))
    manifest = edited(
        phantoms(), tmp_path / "cases.csv", lambda rows: rows[:2].assign(t1=["over.nii.gz", "under.nii.gz"])
    )
    capped = ["sh", "-c", 'ulimit -d 4000000 && exec "$@"', "sh", *command(IDH, "check", tmp_path, manifest=manifest)]
    result = subprocess.run(capped, capture_output=True, text=True)
    assert result.returncode == 1
    assert "over the limit of 2^30" in result.stderr
    assert "under.nii.gz is too large" in result.stderr
    assert "Traceback" not in result.stderr


def test_workers_started_by_spawn_give_the_same_crops(tmp_path, phantoms):
    arguments = command(IDH, "check", tmp_path, manifest=phantoms(IDH, 1), cache_dir=tmp_path / "cache", workers=2)
    script = (
        "import multiprocessing, runpy; multiprocessing.set_start_method('spawn'); "
        "runpy.run_module('monai.bundle', run_name='__main__')"
    )
    finished([sys.executable, "-c", script, *arguments[3:]], cwd=tmp_path)
    forked = run(IDH, "check", tmp_path / "forked", manifest=phantoms(IDH, 1))
    assert table(tmp_path / "eval/cases.csv").equals(table(forked / "eval/cases.csv"))
