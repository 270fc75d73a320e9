"""What is decided for a GPU, with stand-ins for it, so that these run anywhere."""

import gc
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from lesionkit import findings
from lesionkit.augmentation.brain import AugmentBrain
from lesionkit.compute import devices
from lesionkit.compute.graphs import Graphed, can_capture
from lesionkit.errors import UserError
from lesionkit.learners.gradient import trainer as trainer_module
from lesionkit.learners.gradient.turns import train_in_turns
from lesionkit.workflows.assembly import Assembly
from lesionkit.workflows.entry import TRAIN, load_config, run_id
from monai.transforms import RandGaussianNoise

from tests.helpers import BUNDLES, IDH, SMALL, STAGE1, STAGE2, TUMOR_TYPE, NumpyGamma, run

GB = 2**30


@pytest.mark.parametrize("bundle", [IDH, TUMOR_TYPE, STAGE1, STAGE2])
def test_the_bundles_own_parts_may_be_captured(bundle):
    config = load_config(BUNDLES / bundle, TRAIN, [BUNDLES / bundle / "configs/variants/tiny.yaml"], device="cpu")
    parts = [config[name] for name in ("network_def", "augmentation", "objective", "loss", "train::inferer")]
    assert can_capture(*parts, *config["dataset"].finishing)


def test_a_swapped_part_is_not_captured_unless_it_says_so():
    class Derived(AugmentBrain):
        pass

    class Declared(NumpyGamma):
        capturable = True

    assert not any(map(can_capture, (RandGaussianNoise(), NumpyGamma(), Derived(), lambda images: images)))
    assert can_capture(Declared(), None)


@pytest.mark.parametrize("failing", ["capture_begin", "function", "capture_end"])
def test_a_failed_capture_gives_its_cause_and_leaves_the_collector_on(monkeypatch, failing):
    def step(name):
        if name == failing or (name, failing) == ("capture_end", "function"):
            raise RuntimeError(f"trouble in {name}")

    graph = SimpleNamespace(
        capture_begin=lambda *_, **__: step("capture_begin"), capture_end=lambda: step("capture_end")
    )
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: graph)
    monkeypatch.setattr(torch.cuda, "graph_pool_handle", lambda: None)
    with pytest.raises(UserError, match=f"trouble in {failing}\nAdd --cuda_graph false"):
        Graphed(lambda _: step("function"))._capture([torch.zeros(1)])
    assert gc.isenabled()


def test_a_run_called_from_python_is_on_its_own_gpu(monkeypatch):
    current = []

    @contextmanager
    def selected(device):
        current.append(device)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device", selected)
    config = load_config(BUNDLES / IDH, TRAIN).changed(device=torch.device("cuda:1"))
    assert run_id(Assembly.job)(lambda _: list(current))(config) == [torch.device("cuda:1")]
    assert current == []


def test_the_compilers_settings_last_only_for_a_step(tmp_path, monkeypatch):
    def settings():
        return torch._dynamo.config.recompile_limit, torch._dynamo.config.suppress_errors

    def note(block, _):
        in_steps.update([settings()] if block.training else [])

    before, in_steps = settings(), set()
    monkeypatch.setattr(trainer_module, "can_compile", lambda _: True)
    monkeypatch.setattr(torch.nn.Module, "compile", lambda block, **_: block.register_forward_pre_hook(note))
    run(IDH, "training", tmp_path, **SMALL | {"epochs": 1, "compile_from_updates": 0})
    assert in_steps == {(64, True)}
    assert settings() == before != (64, True)


@pytest.mark.parametrize("chosen", ["tf32", "ieee"])
def test_convolutions_are_exact_and_a_programs_own_choice_comes_back(request, chosen):
    request.addfinalizer(lambda: setattr(torch.backends.cudnn, "allow_tf32", True))
    torch.backends.cudnn.conv.fp32_precision = chosen
    with devices.exact_convolutions():
        assert torch.backends.cudnn.conv.fp32_precision != "tf32"
    assert torch.backends.cudnn.conv.fp32_precision == chosen


@pytest.mark.parametrize(("need_gb", "expected"), [(2, 5), (12, 3), (30, 1)])
def test_as_many_folds_share_a_gpu_as_the_first_one_shows_room_for(monkeypatch, need_gb, expected):
    running, most = set(), []
    for name in ("memory_reserved", "max_memory_reserved"):
        monkeypatch.setattr(torch.cuda, name, lambda _: (1 + need_gb * len(running)) * GB)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: ((47 - need_gb * len(running)) * GB, 48 * GB))
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda _: None)

    monkeypatch.setattr(gc, "collect", lambda: None)  # It takes seconds, and these hold no memory.
    loader = SimpleNamespace(store=SimpleNamespace(held_bytes=0))

    def training(number):
        running.add(number)
        trainer = SimpleNamespace(state=SimpleNamespace(epoch=0), data_loader=loader)
        for trainer.state.epoch in range(20):
            most.append(len(running))
            yield trainer
        running.remove(number)

    train_in_turns(map(training, range(5)), torch.device("cpu"))
    assert (max(most), len(most)) == (expected, 100)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """One whose nvidia-smi lists a GPU."""
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Tesla V100'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    devices._gpu_trouble.cache_clear()
    yield monkeypatch
    devices._gpu_trouble.cache_clear()


@pytest.mark.parametrize("cause", ["driver", "age"])
def test_a_gpu_that_torch_cannot_use_is_said(machine, cause):
    machine.setattr(torch.version, "cuda", "13.0")
    if cause == "age":
        answers = {
            "is_available": True,
            "device_count": 1,
            "get_device_capability": (7, 0),
            "get_arch_list": ["sm_75", "sm_90a"],
        }
        for name, answer in answers.items():
            machine.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    with findings.collecting():
        assert devices.choose_device() == torch.device("cpu")
        (finding,) = findings.so_far()
    assert ("driver for CUDA 13.0" if cause == "driver" else "a GPU this old") in finding.text()
    with pytest.raises(UserError, match="torch cannot use the GPU"):
        devices.choose_device("cuda")


def test_a_gpu_that_the_user_hid_is_no_trouble(machine):
    machine.setenv("CUDA_VISIBLE_DEVICES", "")
    with findings.collecting():
        assert (devices.choose_device(), findings.so_far()) == (torch.device("cpu"), [])
