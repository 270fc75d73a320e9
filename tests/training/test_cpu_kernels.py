"""The rerouted products, against torch's own."""

import pytest
import torch
from lesionkit.compute import cpu_kernels
from lesionkit.networks.transformer import Block
from torch.nn import functional


def with_gradients(function, inputs):
    result = function(*inputs)
    return result, *torch.autograd.grad(result.sin().sum(), inputs)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.bfloat16, 0.05)])
def test_tiled_attention_has_the_plain_values_and_gradients(dtype, tolerance):
    torch.manual_seed(0)
    inputs = [torch.randn(2, 601, 3, 8, dtype=dtype).transpose(1, 2).requires_grad_() for _ in range(3)]
    expected = with_gradients(functional.scaled_dot_product_attention, inputs)
    found = with_gradients(cpu_kernels.TiledAttention.apply, inputs)
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance)


def test_a_block_gives_the_same_when_its_products_are_rerouted():
    torch.manual_seed(0)
    block, tokens = Block(64, 2, 2.0), torch.randn(2, 1100, 64, requires_grad=True)
    inputs = [tokens, *block.parameters()]
    expected = with_gradients(lambda tokens, *_: block(tokens), inputs)
    with cpu_kernels._Rerouted():
        assert "Linear" in block.attn.qkv(tokens).grad_fn.name()
        found = with_gradients(lambda tokens, *_: block(tokens), inputs)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)
