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
