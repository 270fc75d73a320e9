from itertools import product

import pytest
import torch
from lesionkit.comparisons import positions
from lesionkit.comparisons.pix2struct import Pix2Struct
from lesionkit.compute.batching import pad_together
from lesionkit.networks.positions import CenterAndSelect, grid_coordinates, sine_cosine_table
from lesionkit.networks.varivit import VariViT
from torch.nn import functional

SIZES = {"max_side": 24, "patch_size": 4, "width": 24, "depth": 2, "heads": 2, "mlp_ratio": 2}


def table(scheme, grid):
    return scheme(grid_coordinates(grid, grid, grid), torch.tensor([[grid] * 3]))[0]


def resized(volume, side, **options):
    return functional.interpolate(volume[None], [side] * 3, mode="trilinear", **options)[0]


def test_independent_tables_start_at_their_own_corner():
    ours, scheme = CenterAndSelect(6, 24), positions.Independent(6, 24)
    torch.testing.assert_close(table(scheme, 4), sine_cosine_table(4, 24))
    torch.testing.assert_close(table(scheme, 6), table(ours, 6))
    assert not torch.allclose(table(scheme, 4), table(ours, 4))


@pytest.mark.parametrize(("learned", "grid"), product([False, True], [4, 5, 6]))
def test_interpolated_tables_are_torchs_trilinear_resize(learned, grid):
    scheme = positions.Interpolated(6, 24, learned)
    torch.testing.assert_close(table(scheme, grid), resized(scheme.table.T.view(24, 6, 6, 6), grid).flatten(1).T)
    assert torch.allclose(table(scheme, grid), table(CenterAndSelect(6, 24), grid)) == (grid == 6 and not learned)
    assert len(list(scheme.parameters())) == learned


def test_the_relative_bias_depends_on_the_offset_alone_from_a_resized_table():
    scheme, coordinates = positions.RelativePositions(6, 24, heads=2), grid_coordinates(4, 4, 4)
    x, y, z = (coordinates[:, None] - coordinates + 3).unbind(-1)
    torch.testing.assert_close(
        scheme.bias(coordinates, torch.tensor([[4] * 3]))[0], resized(scheme.table, 7, align_corners=True)[:, x, y, z]
    )
    assert not table(scheme, 4).any()


@pytest.mark.parametrize(
    "make",
    [
        lambda: VariViT(positions=positions.Independent(6, 24), **SIZES),
        lambda: VariViT(positions=positions.Interpolated(6, 24), **SIZES),
        lambda: positions.RelativeViT("ab", "wxyz", **SIZES),
        lambda: Pix2Struct("ab", "wxyz", **SIZES),
    ],
    ids=["independent", "interpolated", "relative", "pix2struct"],
)
def test_a_padded_batch_equals_its_crops_one_at_a_time(make):
    torch.manual_seed(0)
    network, crops = make(), [torch.randn(1, 4, side, side, side) for side in (16, 24, 20)]
    together = network(pad_together(crops, [24] * 3), torch.tensor([crop.shape[2:] for crop in crops]))
    torch.testing.assert_close(together, torch.cat([network(crop) for crop in crops]))


def test_pix2struct_rescales_to_fill_its_patches_and_ignores_its_padding():
    torch.manual_seed(0)
    network, cube, box = Pix2Struct("ab", "wxyz", **SIZES), torch.randn(4, 16, 16, 16), torch.randn(1, 4, 8, 20, 12)
    torch.testing.assert_close(network(cube[None]), network(resized(cube, 24)[None]))
    tokens = network.embed(box)
    assert tokens.shape[1] == 3 * 9 * 5
    with_junk = torch.cat([tokens, 9 * torch.randn(1, 30, 24)], dim=1)
    for logits in (network.head(network.encode(given, 135)) for given in (tokens, with_junk)):
        torch.testing.assert_close(logits, network(box))
