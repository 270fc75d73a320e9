import numpy as np
import pytest
import torch
from lesionkit.augmentation.brain import AugmentBrain, BrainDraw
from scipy import ndimage
from scipy.spatial.transform import Rotation


def test_a_batch_equals_scipy_on_each_crop():
    torch.manual_seed(0)
    images, augment = torch.rand(3, 2, 28, 26, 24), AugmentBrain(noise=0)
    draw = augment.draw(images)._replace(flipped=torch.tensor([[0, 0], [1, 0], [1, 1]]).bool())
    result = augment.apply(images, draw).numpy()
    center = (np.array(images.shape[2:]) - 1) / 2
    for index, crop in enumerate(images.numpy()):
        one = BrainDraw(*(values[index].numpy() for values in draw))
        matrix = Rotation.from_euler("xyz", one.angles).as_matrix() / one.zoom[:, None]
        moved = ndimage.affine_transform(crop[1], matrix, center - matrix @ center, order=1, mode="nearest")
        blurred = ndimage.gaussian_filter(moved**one.gamma, one.blur, truncate=6, mode="constant")
        blurred /= ndimage.gaussian_filter(np.ones_like(moved), one.blur, truncate=6, mode="constant")
        np.testing.assert_allclose(result[index, 1], np.flip(blurred, tuple(np.flatnonzero(one.flipped))), atol=1e-4)


def test_draws_cover_the_papers_ranges_and_differ_between_crops():
    torch.manual_seed(0)
    draw = AugmentBrain().draw(torch.empty(5000, 1))
    ranges = [
        (draw.zoom, 0.9, 1.1),
        (draw.angles.rad2deg(), -10, 10),
        (draw.noise, 0, 0.1),
        (draw.gamma.log(), -0.3, 0.3),
        (draw.blur, 0.1, 2),
    ]
    for values, low, high in ranges:
        assert (values.min().item(), values.max().item()) == pytest.approx((low, high), abs=(high - low) / 100)
    assert draw.flipped.float().mean().item() == pytest.approx(0.5, abs=0.02)


def test_noise_has_the_drawn_spread():
    torch.manual_seed(0)
    images, augment = torch.zeros(2, 1, 32, 32, 32), AugmentBrain(log_gamma=0, blur_mm=(0.01, 0.01))
    draw = augment.draw(images)
    torch.testing.assert_close(augment.apply(images, draw).std(dim=(1, 2, 3, 4)), draw.noise, rtol=0.02, atol=0)
