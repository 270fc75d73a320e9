import gc
import logging
import os
import shutil

import pytest
import torch
from filelock import FileLock
from hypothesis import HealthCheck, settings
from lesionkit import cli
from lesionkit.learners.gradient.handlers import ShowProgress
from lesionkit.phantoms.cohort import write_phantoms
from lesionkit.process import reuse_freed_memory

from tests.helpers import IDH, STAGE1, STAGE2, STORED, edited, run

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Tests run side by side, and torch's threads are very slow when they compete for cores.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


def pytest_configure():
    reuse_freed_memory()


def pytest_collection_finish():
    gc.freeze()  # Each full collection would spend its time on what was imported.


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder that all workers see."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def private_cache(shared):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(shared / "cache"))
        yield


@pytest.fixture(scope="session")
def once(shared):
    """`once(name, make)` is a folder that `make` has filled, one time for all workers. Don't write to it."""

    def folder(name, make):
        with FileLock(shared / f"{name}.lock"):
            if not (shared / f"{name}.done").exists():
                shutil.rmtree(shared / name, ignore_errors=True)
                make(shared / name)
                (shared / f"{name}.done").touch()
        return shared / name

    return folder


@pytest.fixture(scope="session")
def phantoms(once):
    """`phantoms(bundle)` is a manifest. Seed 1 is a smaller cohort, which no model is trained on."""

    def manifest(bundle=IDH, seed=0):
        bundle = STAGE2 if bundle == STAGE1 else bundle
        cases = (72 if bundle == STAGE2 else 48) if seed == 0 else 24
        return (
            once(f"phantoms-{bundle}-{seed}", lambda folder: write_phantoms(bundle, folder, cases, seed))
            / "manifest.csv"
        )

    return manifest


@pytest.fixture(scope="session")
def trained(once, phantoms):
    """`trained(bundle)` is a folder with the `models` and `eval` of a `tiny` training."""

    def folder(bundle=IDH):
        more = {"stage1_dir": folder(STAGE1) / "models"} if bundle == STAGE2 else {}
        manifest = phantoms(bundle)
        return once(f"trained-{bundle}", lambda place: run(bundle, "training", place, manifest=manifest, **more))

    return folder


@pytest.fixture(scope="session")
def studied(once, phantoms):
    """A folder with a short three-fold study of IDH, in which a class is rare."""

    def study(folder):
        manifest = edited(phantoms(), folder / "cases.csv", lambda rows: rows[rows.index % 4 != 1])
        run(IDH, "cross_validation", folder, manifest=manifest, folds=3, epochs=6, test_robustness=True, report=True)

    return once("studied", study)


@pytest.fixture
def interrupt(monkeypatch):
    """`interrupt(epoch, …)` runs until that epoch of `part` ends, as if Ctrl-C were pressed before it was saved."""

    def until(epoch, *arguments, part="fold_0", **settings):
        report = ShowProgress._report

        def stop(self, trainer):
            if (self.name, trainer.state.epoch) == (part, epoch):
                raise KeyboardInterrupt
            report(self, trainer)

        with monkeypatch.context() as patch:
            patch.setattr(ShowProgress, "_report", stop)
            with pytest.raises(KeyboardInterrupt):
                run(*arguments, checkpoint_seconds=0, **settings)

    return until


@pytest.fixture
def stored(tmp_path):
    """A copy of what 0.1.1 wrote. Its scans and models are small, which makes it quick to run on."""
    return shutil.copytree(STORED, tmp_path / "stored")


@pytest.fixture
def lesionkit(capsys):
    """`lesionkit(*arguments)` runs the command in this process, and gives what it printed."""

    def printed(*arguments):
        capsys.readouterr()
        root = logging.getLogger()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(root, "handlers", [])
            cli.main(list(map(str, arguments)))
        return capsys.readouterr().out

    return printed
