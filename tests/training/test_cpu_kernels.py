"""The rerouted products, against torch's own."""

import math
from contextlib import nullcontext
from unittest.mock import Mock

import pytest
import torch
from lesionkit.compute import cpu_kernels, winograd
from lesionkit.networks.transformer import Block
from monai.data import MetaTensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint


def with_gradients(function, inputs):
    result = function(*inputs)
    return result, *torch.autograd.grad(result.sin().sum(), inputs)


@pytest.mark.parametrize(
    ("dtype", "spread", "tolerance"), [(torch.float32, 1, 2e-5), (torch.float32, 5, 5e-3), (torch.bfloat16, 1, 0.05)]
)
def test_tiled_attention_has_the_plain_values_and_gradients(dtype, spread, tolerance):
    """With a spread of 5, the scores' exponentials would overflow."""
    torch.manual_seed(0)
    inputs = [(spread * torch.randn(2, 601, 3, 8, dtype=dtype)).transpose(1, 2).requires_grad_() for _ in range(3)]
    expected = with_gradients(functional.scaled_dot_product_attention, inputs)
    found = with_gradients(cpu_kernels.TiledAttention.apply, inputs)
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("score", [-120, -85, -55, 55, 85, 120])
def test_a_small_gradient_survives_scores_of_any_size(score):
    """The scores, in powers of 2, are all near `score`."""
    torch.manual_seed(0)
    side = (abs(score) * math.log(2) / math.sqrt(8)) ** 0.5
    inputs = [mean + 0.02 * torch.randn(1, 1, 300, 8) for mean in (side, math.copysign(side, score), 0)]
    outer = 1e-14 * torch.randn(1, 1, 300, 8)
    found = torch.autograd.functional.vjp(cpu_kernels.TiledAttention.apply, tuple(inputs), outer)[1]
    exact = tuple(one.double() for one in inputs)
    expected = torch.autograd.functional.vjp(functional.scaled_dot_product_attention, exact, outer.double())[1]
    for one, other in zip(found, expected, strict=True):
        assert (one - other).norm() < 0.01 * other.norm()


def test_a_block_gives_the_same_when_its_products_are_rerouted(monkeypatch):
    torch.manual_seed(0)
    linear, attention = Mock(wraps=cpu_kernels.Linear.apply), Mock(wraps=cpu_kernels.TiledAttention.apply)
    monkeypatch.setattr(cpu_kernels.Linear, "apply", linear)
    monkeypatch.setattr(cpu_kernels.TiledAttention, "apply", attention)
    block, tokens = Block(64, 2, 2.0), torch.randn(2, 1100, 64, requires_grad=True)
    inputs = [tokens, *block.parameters()]
    expected = with_gradients(lambda tokens, *_: block(tokens), inputs)
    with cpu_kernels._Rerouted():
        found = with_gradients(lambda tokens, *_: block(tokens), inputs)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)
    assert (linear.call_count, attention.call_count) == (4, 1)


@pytest.mark.parametrize(("batch", "slices"), [(1, 4), (3, 12)])
def test_winograds_convolution_has_the_plain_values_and_gradients(batch, slices):
    torch.manual_seed(0)
    inputs = [torch.randn(shape).double().requires_grad_() for shape in ((batch, 2, slices, 5, 7), (3, 2, 3, 3, 3))]
    expected = with_gradients(lambda *both: functional.conv3d(*both, padding=1), inputs)
    torch.testing.assert_close(with_gradients(winograd.convolved, inputs), expected)


@pytest.mark.parametrize(
    ("slices", "options", "training", "rerouted"),
    [
        (12, {}, True, True),
        (12, {}, False, False),
        (13, {}, True, False),
        *((12, one, True, False) for one in ({"bias": True}, {"stride": 2}, {"padding_mode": "reflect"})),
    ],
)
def test_only_a_usual_convolution_in_training_is_rerouted(monkeypatch, slices, options, training, rerouted):
    torch.manual_seed(0)
    monkeypatch.setattr(winograd, "convolved", convolved := Mock(wraps=winograd.convolved))
    layer = torch.nn.Conv3d(128, 128, 3, **{"padding": 1, "bias": False} | options)
    volume = torch.randn(1, slices, 16, 16, 128).movedim(-1, 1)
    with torch.set_grad_enabled(training), cpu_kernels.fast_kernels(volume.device):
        found = layer(volume)
    assert convolved.called == rerouted
    torch.testing.assert_close(found, layer(volume), atol=1e-4, rtol=0)


def gradient_penalty(block, tokens):
    with sdpa_kernel(SDPBackend.MATH):
        return torch.autograd.grad(block(tokens).sin().sum(), tokens, create_graph=True)[0]


def attention_of_mixed_types(block, tokens):
    heads = block(tokens)[None]
    with torch.autocast("cpu"):
        return functional.scaled_dot_product_attention(heads, heads, heads.bfloat16()).float() / 100


USES = {
    "second derivative": gradient_penalty,
    "in place": lambda block, tokens: block.attn.qkv(tokens).relu_(),
    "checkpoint": lambda block, tokens: checkpoint(block, tokens, use_reentrant=False),
    "torch.func": lambda block, tokens: torch.func.vmap(block.attn.qkv)(tokens),
    "strided bias": lambda block, tokens: functional.linear(tokens, block.attn.qkv.weight, tokens[0, :192, 0]),
    "one bias for all": lambda block, tokens: functional.linear(tokens, block.attn.qkv.weight, torch.ones(1)),
    "mixed types": attention_of_mixed_types,
    "MetaTensor": lambda block, tokens: block(MetaTensor(tokens)).as_tensor(),
}


@pytest.mark.parametrize("use", USES)
def test_what_a_users_network_may_do_gives_the_same_when_rerouted(use):
    torch.manual_seed(0)
    block, tokens, found = Block(64, 2, 2.0), torch.randn(1, 1024, 64, requires_grad=True), []
    for kernels in (nullcontext(), cpu_kernels._Rerouted()):
        with kernels:
            result = USES[use](block, tokens)
        found.append([result, *torch.autograd.grad(result.square().sum(), block.attn.qkv.weight)])
    torch.testing.assert_close(*found, atol=2e-3, rtol=1e-3)
