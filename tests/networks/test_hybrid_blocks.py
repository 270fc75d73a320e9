import pytest
import torch
from lesionkit.networks.code_encoder import Quantizer, straight_through
from lesionkit.networks.hybrid_blocks import NormAct, ResidualBlock, fold, unfold
from scipy.spatial.distance import cdist
from torch.nn import functional


@pytest.mark.parametrize("through_plane", [False, True])
def test_a_folded_block_equals_conv3d_with_group_norm(through_plane):
    torch.manual_seed(0)
    block, volume = ResidualBlock(4, 6, 5, through_plane), torch.randn(2, 4, 8, 7, 5) + torch.arange(5)

    def conv(layer, x):
        kernel = layer.conv.weight.permute(0, 1, 3, 4, 2) if layer.through_plane else layer.conv.weight[..., None]
        return functional.conv3d(x, kernel, padding="same")

    def norm(layer, x):
        return functional.leaky_relu(functional.group_norm(x, 2, layer.weight, layer.bias))

    inner = conv(block.conv1, norm(block.norm1, volume))
    expected = conv(block.shortcut, volume) + conv(block.conv2, norm(block.norm2, inner))
    torch.testing.assert_close(unfold(block(fold(volume)), 5), expected, rtol=1e-4, atol=1e-4)


def test_the_norm_for_gpus_has_group_norms_value_and_gradient():
    torch.manual_seed(0)
    norm, volume = NormAct(6, 3), (torch.randn(2, 6, 5, 4, 3) + 2).requires_grad_()
    torch.nn.init.normal_(norm.weight), torch.nn.init.normal_(norm.bias)
    results = [
        unfold(norm.norm_by_channel_sums(fold(volume)), 3),
        functional.group_norm(volume, 2, norm.weight, norm.bias),
    ]
    gradients = [torch.autograd.grad(result.sin().sum(), [volume, norm.weight, norm.bias]) for result in results]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_indices_are_the_nearest_codes_and_reproduce_the_output_even_under_autocast():
    torch.manual_seed(0)
    quantizer, vectors = Quantizer(16, 8), torch.randn(500, 8) / 16
    with torch.autocast("cpu", torch.bfloat16):
        codes, indices = quantizer(vectors)
    assert indices.tolist() == cdist(vectors, quantizer.codebook.detach()).argmin(axis=1).tolist()
    assert torch.equal(straight_through(vectors, codes), quantizer.codebook[indices])


def test_the_gradient_passes_straight_through_to_the_encoder_alone():
    quantizer, vectors, upstream = Quantizer(16, 8), torch.randn(20, 8, requires_grad=True), torch.randn(20, 8)
    straight_through(vectors, quantizer(vectors)[0]).backward(upstream)
    assert torch.equal(vectors.grad, upstream)
    assert quantizer.codebook.grad is None
