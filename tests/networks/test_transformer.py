import pytest
import torch
from lesionkit.networks.transformer import Block, attend
from torch.nn import functional

BIASES = {
    "none": lambda: None,
    "padding": lambda: (torch.arange(9) < torch.tensor([[9], [4]])).float().log()[:, None, None],
    "relative": lambda: torch.randn(2, 4, 9, 9),
}


@pytest.mark.parametrize("kind", BIASES)
def test_the_first_token_alone_has_the_value_and_gradients_of_the_whole_block(kind):
    torch.manual_seed(0)
    block, bias = Block(16, 4, 2).double(), BIASES[kind]()
    bias = None if bias is None else bias.double()
    tokens, direction = torch.randn(2, 9, 16).double().requires_grad_(), torch.randn(2, 16).double()
    alone, whole = (
        (first, torch.autograd.grad(first, [tokens, *block.parameters()], direction))
        for first in (block.first_token(tokens, bias), block(tokens, bias)[:, 0])
    )
    torch.testing.assert_close(alone, whole)
    torch.testing.assert_close(block.attn.of_first(tokens, bias)[1].mean(dim=1), block.attn.weights(tokens, bias)[:, 0])


@pytest.mark.parametrize("kind", BIASES)
def test_attention_in_bf16_on_the_cpu_is_torchs_own_in_fp32(kind):
    torch.manual_seed(0)
    inputs, bias = torch.randn(3, 2, 4, 9, 8).bfloat16(), BIASES[kind]()
    expected = functional.scaled_dot_product_attention(*inputs.float(), bias).transpose(1, 2).flatten(2)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(attend(*inputs, bias).float(), expected, rtol=0, atol=0.03)
