"""Faster kernels on a CPU. No network changes: three functions are rerouted while one runs.

On AMD's processors, torch's default library for matrix products leaves AVX-512 unused. oneDNN, which torch has for
convolutions, uses it.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from lesionkit.compute import winograd
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable
from torch.nn import Parameter, functional
from torch.overrides import TorchFunctionMode

_LEAST_PRODUCTS = 2**23  # Multiplications. Under this, oneDNN's set-up costs more than it saves.
_MODEST_SCORE = 60  # 2 to this power, or its inverse, leaves a gradient well within float32.
_LOG2_E = math.log2(math.e)
_LEAST_TOKENS = 1024
_LEAST_CHANNELS, _LEAST_VOXELS, _MOST_SLICES = 128, 3072, 32  # Otherwise Winograd's transforms cost what they save.
_TILE_ROWS = 256  # For each thread, so that a tile of scores stays in its cache.


@cache
def onednn_is_faster() -> bool:
    found: dict = getattr(torch.cpu, "get_capabilities", dict)()  # Older versions of torch do not say.
    return torch.backends.mkldnn.is_available() and "AMD" in found.get("cpu_name", "") and found["avx512_f"]


def fast_kernels(device: torch.device) -> AbstractContextManager:
    gains = device.type == "cpu" and (onednn_is_faster() or torch.is_grad_enabled())
    return _Rerouted(onednn_is_faster()) if gains and not torch.jit.is_tracing() else nullcontext()


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`. oneDNN's has no gradient, which a second derivative needs. bf16 goes to oneDNN anyway."""
    if rows.dtype != torch.float32 or torch.is_grad_enabled() or not onednn_is_faster():
        return functional.linear(rows, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(rows.contiguous(), weight, bias, "none", [], "")


class Linear(Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return product(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), (gradient,), needed = ctx.saved_tensors, outer, ctx.needs_input_grad
        return (
            product(gradient, weight.T) if needed[0] else None,
            product(gradient.T, rows.contiguous().T) if needed[1] else None,
            gradient.sum(dim=0) if needed[2] else None,
        )


def _by_head(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    return zip(*(one.flatten(0, 1) for one in tensors), strict=True)


def _by_tile(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    return zip(*(one.split(_TILE_ROWS * torch.get_num_threads()) for one in tensors), strict=True)


class TiledAttention(Function):
    """Of (batch, heads, tokens, size) each, a few tokens at a time. The backward pass works the weights out again."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        # Scores are powers of 2, which torch works out several times faster than those of e.
        query, key, value = (one.contiguous() for one in (query * (_LOG2_E * query.shape[-1] ** -0.5), key, value))
        may_overflow = query.norm(dim=3).max() * key.norm(dim=3).max() >= _MODEST_SCORE
        result, (peak, total) = torch.empty_like(query), query.new_zeros((2, *query.shape[:3], 1))
        for keys, values, *of_queries in _by_head(key, value, query, result, peak, total):
            for queries, results, peaks, totals in _by_tile(*of_queries):
                scores = product(queries, keys)
                if may_overflow:
                    scores -= torch.amax(scores, dim=1, keepdim=True, out=peaks)
                torch.sum(weights := scores.exp2_(), dim=1, keepdim=True, out=totals)
                torch.div(product(weights, values.T), totals, out=results)
        ctx.save_for_backward(query, key, value, result, -peak[..., 0], total)
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor, ...]:
        """With keys as rows, what the softmax subtracts for each query is a product's bias, and costs no pass."""
        query, key, value, result, shift, total = ctx.saved_tensors
        gradient = (outer[0] / total).contiguous()  # Which spares dividing the weights.
        offset = -(gradient.float() * result).sum(dim=3).to(query.dtype)
        of_query, of_key, of_value = torch.zeros(query.mT.shape), torch.empty_like(key), torch.empty_like(value)
        heads = _by_head(query, gradient, shift, offset, of_query, key, value, of_key, of_value)
        for queries, gradients, shifts, offsets, of_queries, *by_key in heads:
            for keys, values, of_keys, of_values in _by_tile(*by_key):
                weights = product(keys, queries, shifts).exp2_()
                of_scores = product(values, gradients, offsets).mul_(weights)
                of_queries += product(keys.T, of_scores.T)
                of_keys.copy_(product(of_scores, queries.T))
                of_values.copy_(product(weights, gradients.T))
        return (of_query.mT * query.shape[-1] ** -0.5).to(query.dtype), of_key / _LOG2_E, of_value


class _Rerouted(TorchFunctionMode):
    def __init__(self, products: bool = True) -> None:
        super().__init__()
        self.products = products

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.conv3d and not kwargs and _is_wide(*args) and _is_plain(args[:2]):
            return winograd.convolved(*args[:2])
        if kwargs or not self.products:
            return func(*args, **(kwargs or {}))
        if func is functional.linear and _is_large(*args) and _is_plain(args):
            rows, weight, bias = args[0], args[1], (*args, None)[2]
            # Reshaped out here, as a view that a Function made cannot be changed in place.
            return Linear.apply(rows.flatten(0, -2), weight, bias).unflatten(0, rows.shape[:-1])
        if func is functional.scaled_dot_product_attention and _is_long(*args) and _is_plain(args):
            return TiledAttention.apply(*args[:3])
        return func(*args)


def _is_exact(tensor: Tensor) -> bool:
    return tensor.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def _is_wide(volume: Tensor, weight: Tensor, bias: Tensor | None = None, *options: Any) -> bool:
    """Only in training: in a prediction, other rounding could swap two codes that are nearly tied."""
    usual = bias is None and options == ((1, 1, 1), (1, 1, 1), (1, 1, 1), 1) and weight.shape[2:] == (3, 3, 3)
    if not (usual and torch.is_grad_enabled() and volume.is_contiguous(memory_format=torch.channels_last_3d)):
        return False
    large = min(weight.shape[:2]) >= _LEAST_CHANNELS and volume.numel() >= _LEAST_VOXELS * volume.shape[1]
    return large and _is_exact(volume) and volume.shape[2] in range(winograd.TILE, _MOST_SLICES + 1, winograd.TILE)


def _is_large(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> bool:
    matrices = rows.ndim > 1 and weight.ndim == 2 and weight.is_contiguous()
    whole_bias = bias is None or (bias.shape == weight.shape[:1] and bias.is_contiguous())
    return _is_exact(rows) and matrices and whole_bias and rows.numel() * len(weight) >= _LEAST_PRODUCTS


def _is_long(query: Tensor, key: Tensor, value: Tensor, *options: Any) -> bool:
    alike = query.ndim == 4 and query.shape == key.shape == value.shape and all(one is None for one in options)
    fused = torch.backends.cuda.flash_sdp_enabled()  # On any device. A caller turns it off for second derivatives.
    return alike and fused and query.dtype in (torch.float32, torch.bfloat16) and query.shape[2] >= _LEAST_TOKENS


def _is_plain(arguments: Sequence[Tensor | None]) -> bool:
    """Not under `torch.func`, nor in a checkpoint, whose second pass would not be rerouted as its first was."""
    tensors = [one for one in arguments if one is not None]
    return (
        all(type(one) in (Tensor, Parameter) and one.is_cpu and one.dtype == tensors[0].dtype for one in tensors)
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._autograd._top_saved_tensors_default_hooks(False)
    )
