import numpy as np
import pytest
import torch
from lesionkit.compute.batching import pad_together
from lesionkit.networks.positions import CenterAndSelect, grid_coordinates
from lesionkit.networks.varivit import VariViT
from lesionkit.workflows.entry import load_config
from monai.networks.utils import copy_model_state
from scipy import stats
from torch import nn

from tests.helpers import BUNDLES, IDH, TUMOR_TYPE


def small(**settings):
    torch.manual_seed(0)
    return VariViT(max_side=24, patch_size=4, width=24, depth=2, heads=2, **settings)


@pytest.mark.parametrize(
    ("bundle", "shapes"), [(IDH, ([64] * 3, [96] * 3)), (TUMOR_TYPE, ([80] * 3, [32, 96, 48]))], ids=[IDH, TUMOR_TYPE]
)
def test_the_full_network_has_the_papers_parameters_and_scripts(bundle, shapes):
    network = load_config(BUNDLES / bundle, "train.json")["network_def"].eval()
    assert sum(one.numel() for one in network.parameters() if one.requires_grad) == 27_587_330
    scripted = torch.jit.script(network)
    with torch.no_grad():
        for shape in shapes:
            image = torch.randn(1, 4, *shape)
            torch.testing.assert_close(scripted(image), network(image))


@pytest.mark.parametrize(("grid", "first", "last"), [(4, 1, 4), (5, 1, 5), (6, 0, 5)])
def test_positions_are_the_middle_of_one_sine_cosine_table(grid, first, last):
    angles = np.arange(6)[:, None] / 10000 ** (np.arange(64) / 64)
    axis = np.hstack([np.sin(angles), np.cos(angles)])
    chosen = range(first, last + 1)
    expected = [np.concatenate([axis[x], axis[y], axis[z]]) for x in chosen for y in chosen for z in chosen]
    found = CenterAndSelect(6, 384)(grid_coordinates(grid, grid, grid), torch.tensor([[grid] * 3]))
    np.testing.assert_allclose(found[0], expected, atol=1e-5)


def test_the_patch_embedding_is_a_strided_convolution():
    network, image = small(), torch.randn(2, 4, 8, 12, 16)
    kernel = network.patch_embed.proj.weight.view(24, 4, 4, 4, 4)
    expected = nn.functional.conv3d(image, kernel, network.patch_embed.proj.bias, stride=4).flatten(2).mT
    torch.testing.assert_close(network.patch_embed(image), expected)


@pytest.mark.parametrize("pooling", ["class_token", "mean", "middle"])
def test_a_prediction_does_not_depend_on_batch_mates(pooling):
    network = small(pooling=pooling).eval()
    crops = [torch.randn(1, 4, *shape) for shape in ([16] * 3, [24] * 3, [20] * 3, [8, 24, 12])]
    together = network(pad_together(crops, [24] * 3), torch.tensor([crop.shape[2:] for crop in crops]))
    torch.testing.assert_close(together, torch.cat([network(crop) for crop in crops]))


@pytest.mark.parametrize("side", [18, 28])
def test_a_side_that_does_not_fit_is_refused(side):
    with pytest.raises(ValueError, match="multiples of 4 up to 24"):
        small()(torch.zeros(1, 4, side, 16, 16))


def test_monais_lenient_loader_cannot_leave_weights_random():
    with pytest.raises(ValueError, match="another network or other sizes"):
        copy_model_state(small(mlp_ratio=2), small().state_dict())
    assert copy_model_state(small(), small().state_dict())[2] == []


def test_middle_pooling_is_a_gaussian_mean_of_the_patches():
    network, image = VariViT(2, 1, 8, 2, 24, 0, 2, pooling="middle"), torch.randn(1, 1, 6, 6, 6)
    gaussian = torch.tensor(stats.norm.pdf([1 / 6, 1 / 2, 5 / 6], 0.5, 0.2)).float()
    gaussian /= gaussian.sum()
    patches = network.embed(image, None)[0][0, 1:].view(3, 3, 3, 24)
    expected = network.norm(torch.einsum("xyzw,x,y,z->w", patches, gaussian, gaussian, gaussian))
    torch.testing.assert_close(network.forward_features(image)[0], expected)
    torch.testing.assert_close(torch.jit.script(network)(image), network(image))
