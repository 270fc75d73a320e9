"""Replaying a function as a CUDA graph, which turns its hundreds of kernel launches into one."""

import gc
import importlib.util
import os
import shutil
import sys
import sysconfig
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

import torch
from lesionkit.errors import UserError, user_message
from torch import Tensor, nn

_CAPTURABLE_PACKAGES = ("torch.nn.", "monai.networks.", "monai.losses.", "monai.inferers.")


def can_capture(*parts: object) -> bool:
    """Whether each of these functions, layers or objects is a stock layer, or says `capturable = True` itself.

    A graph replays the GPU's work alone: a number drawn from NumPy, or an `if` on a tensor, would be fixed for the
    whole run. A subclass may add either, so it does not inherit the word.
    """

    def declares(part: Any) -> bool:
        owner = part if isinstance(part, FunctionType) else type(part)
        return vars(owner).get("capturable", False) or owner.__module__.startswith(_CAPTURABLE_PACKAGES)

    return all(declares(part.func if isinstance(part, partial) else part) for part in parts if part is not None)


class Graphed:
    """`function` from tensors to one tensor, with a graph for each set of input shapes.

    The first call with new shapes runs plainly, which is the warm-up that capture needs. The second is captured.
    Call it on a stream other than the default one. All its graphs share their memory.
    """

    def __init__(self, function: Callable[..., Tensor], large: bool = False) -> None:
        self.function, self.large = function, large
        self.graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}
        self._warm: set[tuple] = set()
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, *inputs: Tensor) -> Tensor:
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._warm:
            self._warm.add(shapes)
            if self.large and self.graphs:  # A plain step beside the graphs' pool would need twice the memory.
                torch.cuda.synchronize()
                self.graphs.clear()
                self._pool = torch.cuda.graph_pool_handle()
                torch.cuda.empty_cache()
            return self.function(*inputs)
        if shapes not in self.graphs:
            self.graphs[shapes] = self._capture([tensor.clone() for tensor in inputs])
        graph, static_inputs, output = self.graphs[shapes]
        for static, tensor in zip(static_inputs, inputs, strict=True):
            static.copy_(tensor)
        graph.replay()
        return output.clone()  # The next replay of any graph in the pool may overwrite it.

    def _capture(self, inputs: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]:
        graph = torch.cuda.CUDAGraph()
        if self.large:  # The graph's pool cannot reuse the memory that the warm-up left cached.
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
        collecting = gc.isenabled()
        gc.disable()  # Collecting an old graph in the middle of a capture would abort it.
        try:
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                output = self.function(*inputs)
            except BaseException:
                with suppress(RuntimeError):  # Ending a broken capture fails too, and would hide the cause.
                    graph.capture_end()
                raise
            graph.capture_end()
        except RuntimeError as error:
            cause = f"The training step cannot be replayed as a CUDA graph: {error}\nAdd --cuda_graph false."
            raise UserError(user_message(error) or cause) from error
        finally:
            if collecting:
                gc.enable()
        return graph, inputs, output


def uncompiled() -> AbstractContextManager:
    """Run compiled blocks plainly. If the compiler was never imported there are none, which saves a second."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()


def can_compile(device: torch.device) -> bool:
    """Triton needs a C compiler, Python's headers and a recent GPU."""
    return (
        device.type == "cuda"
        and torch.cuda.get_device_capability(device)[0] >= 7
        and importlib.util.find_spec("triton") is not None
        and any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]))
        and Path(sysconfig.get_path("include"), "Python.h").exists()
    )


def compile_blocks(network: nn.Module) -> None:
    """Compile the repeated blocks one by one: blocks of one shape share the work, so it takes seconds, not minutes."""
    for module in network.modules():
        if getattr(module, "worth_compiling", False):
            module.compile(dynamic=False, options={"combo_kernels": True})


def compiling() -> AbstractContextManager:
    """Call the blocks within this, as each new shape compiles them. One that fails to compile runs plainly."""
    return torch._dynamo.config.patch(recompile_limit=64, suppress_errors=True)
