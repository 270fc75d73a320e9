import numpy as np
import pytest
import torch
from lesionkit.augmentation import operations as ops
from scipy import ndimage


@pytest.mark.parametrize("warp", [ops._warp_by_planes, ops._warp_whole])
@pytest.mark.parametrize("shape", [(96, 96, 96), (7, 20, 11), (1, 5, 1)])
def test_a_warp_equals_scipy_even_on_white_noise_and_beyond_the_edges(warp, shape):
    torch.manual_seed(0)
    images = torch.rand(2, 2, *shape)
    matrices = torch.stack([-torch.eye(3), 1.2 * ops.rotation_3d(torch.tensor([[0.3, -0.5, 0.2]]))[0]])
    center = (np.array(shape) - 1) / 2
    for crop, matrix, result in zip(images.numpy(), matrices.numpy(), warp(images, matrices).numpy(), strict=True):
        expected = ndimage.affine_transform(crop[1], matrix, center - matrix @ center, order=1, mode="nearest")
        np.testing.assert_allclose(result[1], expected, atol=2e-3 if max(shape) > 20 else 5e-5)


@pytest.mark.parametrize("by_channels", [False, True])
def test_a_large_crop_is_blurred_as_by_scipy(monkeypatch, by_channels):
    monkeypatch.setattr(ops, "onednn_is_faster", lambda: by_channels)
    torch.manual_seed(0)
    images, sigmas = torch.rand(2, 2, 36, 32, 40).transpose(2, 3), 0.5 + torch.rand(2, 3)
    for crop, own, found in zip(images.numpy(), sigmas.tolist(), ops.blur(images, sigmas), strict=True):
        blurred, weight = (ndimage.gaussian_filter(one, [0, *own], mode="constant") for one in (crop, crop * 0 + 1))
        np.testing.assert_allclose(found, blurred / weight, atol=1e-4)
