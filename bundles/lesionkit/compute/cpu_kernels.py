"""Faster matrix products on AMD's processors, where torch's default library leaves AVX-512 unused.

oneDNN, which torch has for convolutions, uses it. No network changes: two functions are rerouted while one runs.
"""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable
from torch.nn import Parameter, functional
from torch.overrides import TorchFunctionMode

_LEAST_PRODUCTS = 2**23  # Multiplications. Under this, oneDNN's set-up costs more than it saves.
_MODEST_SCORE, _LOG2_E = 90, math.log2(math.e)
_LEAST_TOKENS = 1024
_TILE_ROWS = 256  # For each thread, so that a tile of scores stays in its cache.


@cache
def _gains() -> bool:
    found: dict = getattr(torch.cpu, "get_capabilities", dict)()  # Older versions of torch do not say.
    return torch.backends.mkldnn.is_available() and "AMD" in found.get("cpu_name", "") and found["avx512_f"]


def fast_kernels(device: torch.device) -> AbstractContextManager:
    return _Rerouted() if device.type == "cpu" and _gains() and not torch.jit.is_tracing() else nullcontext()


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`. oneDNN's has no gradient, which a second derivative needs. bf16 goes to oneDNN anyway."""
    if rows.dtype != torch.float32 or torch.is_grad_enabled() or not _gains():
        return functional.linear(rows, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(rows.contiguous(), weight, bias, "none", [], "")


class Linear(Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _product(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), (gradient,), needed = ctx.saved_tensors, outer, ctx.needs_input_grad
        return (
            _product(gradient, weight.T) if needed[0] else None,
            _product(gradient.T, rows.contiguous().T) if needed[1] else None,
            gradient.sum(dim=0) if needed[2] else None,
        )


def _unscaled_weights(queries: Tensor, keys: Tensor, modest: bool) -> tuple[Tensor, Tensor]:
    """The softmax's numerators and denominators. `modest` scores cannot overflow, which spares it two passes."""
    scores = _product(queries, keys)
    weights = (scores if modest else scores.sub_(scores.amax(dim=1, keepdim=True))).exp2_()
    return weights, weights.sum(dim=1, keepdim=True)


class TiledAttention(Function):
    """Of (batch, heads, tokens, size) each, a few queries at a time. The backward pass works the weights out again."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        # Scores are powers of 2, which torch works out several times faster than those of e.
        query, key, value = (one.contiguous() for one in (query * (_LOG2_E * query.shape[-1] ** -0.5), key, value))
        ctx.save_for_backward(query, key, value)
        ctx.modest = bool(query.norm(dim=3).max() * key.norm(dim=3).max() < _MODEST_SCORE)
        result, rows = torch.empty_like(query), _TILE_ROWS * torch.get_num_threads()
        for queries, keys, values, own in zip(*(one.flatten(0, 1) for one in (query, key, value, result)), strict=True):
            for tile, target in zip(queries.split(rows), own.split(rows), strict=True):
                weights, sums = _unscaled_weights(tile, keys, ctx.modest)
                torch.div(_product(weights, values.T), sums, out=target)
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor, ...]:
        (query, key, value), rows = ctx.saved_tensors, _TILE_ROWS * torch.get_num_threads()
        of_query = torch.empty_like(query)
        of_key, of_value = torch.zeros((2, *key.mT.shape))  # Transposed, which is how the products come.
        heads = (one.flatten(0, 1) for one in (query, key, value, outer[0].contiguous(), of_query, of_key, of_value))
        for queries, keys, values, gradients, of_queries, of_keys, of_values in zip(*heads, strict=True):
            tiles = (one.split(rows) for one in (queries, gradients, of_queries))
            for tile, gradient, of_tile in zip(*tiles, strict=True):
                weights, sums = _unscaled_weights(tile, keys, ctx.modest)
                weights /= sums
                scores = torch.ops.aten._softmax_backward_data(_product(gradient, values), weights, 1, weights.dtype)
                of_tile.copy_(_product(scores, keys.T))
                of_keys += _product(tile.T, scores.T)
                of_values += _product(gradient.T, weights.T)
        return of_query * query.shape[-1] ** -0.5, (of_key.mT / _LOG2_E).to(key.dtype), of_value.mT.to(value.dtype)


class _Rerouted(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.linear and not kwargs and _is_large(*args) and _is_plain(args):
            rows, weight, bias = args[0], args[1], (*args, None)[2]
            # Reshaped out here, as a view that a Function made cannot be changed in place.
            return Linear.apply(rows.flatten(0, -2), weight, bias).unflatten(0, rows.shape[:-1])
        if func is functional.scaled_dot_product_attention and not kwargs and _is_long(*args) and _is_plain(args):
            return TiledAttention.apply(*args[:3])
        return func(*args, **(kwargs or {}))


def _is_large(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> bool:
    exact = rows.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    matrices = rows.ndim > 1 and weight.ndim == 2 and weight.is_contiguous()
    whole_bias = bias is None or (bias.shape == weight.shape[:1] and bias.is_contiguous())
    return exact and matrices and whole_bias and rows.numel() * len(weight) >= _LEAST_PRODUCTS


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
