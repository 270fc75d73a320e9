"""Choosing the device and the precision."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch
from lesionkit.errors import UserError, choice
from lesionkit.findings import warn

_PRECISIONS = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """CUDA where there is one. Under torchrun, each process takes the GPU of its local rank."""
    if name == "auto":
        name = "cpu" if _gpu_trouble() or not torch.cuda.is_available() else "cuda"
        if trouble := _gpu_trouble():
            warn("This computer has a GPU that torch cannot use, so the run is on the CPU.", [trouble])
    try:
        device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name)
    except RuntimeError:
        raise UserError(f"device cannot be {name!r}. Valid: cpu, cuda, cuda:N.") from None
    if device.type == "cuda" and (trouble := _gpu_trouble()):
        raise UserError(f"torch cannot use the GPU: {trouble}")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(
            f"There is no device {device}: {torch.cuda.device_count()} GPU(s) were found. Try --device cpu."
        )
    return device


@cache
def _gpu_trouble() -> str | None:
    """Why a GPU that is there cannot be used. One that the user has hidden is no trouble."""
    advice = "Install a build of torch for this GPU and its driver (see pytorch.org), or give --device cpu."
    if torch.cuda.is_available():
        built_for = [int(name[3:].rstrip("af")) for name in torch.cuda.get_arch_list() if name.startswith("sm_")]
        newest = max(
            10 * major + minor
            for major, minor in map(torch.cuda.get_device_capability, range(torch.cuda.device_count()))
        )
        too_old = newest < min(built_for, default=0)
        return f"torch {torch.__version__} has no code for a GPU this old. {advice}" if too_old else None
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return None
    if "GPU 0" not in subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False).stdout:
        return None
    cause = f"needs a driver for CUDA {torch.version.cuda}" if torch.version.cuda else "was built for the CPU alone"
    return f"torch {torch.__version__} {cause}. {advice}"


def on_device(device: torch.device) -> AbstractContextManager:
    """Streams and graphs are made on the current GPU, which is the first unless it is set."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


@contextmanager
def borrowing(device: torch.device) -> Iterator[None]:
    """The span of a run. It seeds torch's generators and tunes cuDNN, and a host program gets its own state back."""
    tuning, uses_cuda = torch.backends.cudnn.benchmark, device.type == "cuda" or torch.cuda.is_initialized()
    gpus = range(torch.cuda.device_count() if uses_cuda else 0)  # A seed reaches them all.
    try:
        with on_device(device), torch.random.fork_rng(gpus):
            yield
    finally:
        torch.backends.cudnn.benchmark = tuning


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"{device} ({torch.get_num_threads()} threads)"


def peak_gpu_gb(device: torch.device) -> float | None:
    return torch.cuda.max_memory_reserved(device) / 2**30 if device.type == "cuda" else None


def training_precision(name: str, device: torch.device, network: torch.nn.Module) -> torch.dtype:
    """With "auto", it is bf16 where the hardware has it, fp16 on older GPUs, and fp32 on other processors."""
    if choice("precision", name, ["auto", *_PRECISIONS]) != "auto":
        return _PRECISIONS[name]
    device = torch.device(device)
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    # On the CPU, torch's bf16 Conv3d gives a wrong weight gradient for a thin volume, and a ResNet's become thin.
    safe = all(getattr(layer, "never_thin", False) for layer in network.modules() if isinstance(layer, torch.nn.Conv3d))
    return torch.bfloat16 if device.type == "cpu" and safe and torch.cpu._is_avx512_bf16_supported() else torch.float32


def autocast(device: torch.device, precision: torch.dtype) -> torch.autocast:
    enabled = precision != torch.float32
    # Casts cached across steps would go stale inside a CUDA graph.
    return torch.autocast(device.type, precision if enabled else None, enabled, cache_enabled=device.type == "cpu")


@contextmanager
def exact_convolutions() -> Iterator[None]:
    """cuDNN rounds float32 to 10 bits by default, which would make a GPU's predictions differ from a CPU's."""
    # Reading `allow_tf32` fails once a program has set this.
    if torch.backends.cudnn.conv.fp32_precision != "tf32":  # type: ignore[attr-defined]
        yield
        return
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = True
