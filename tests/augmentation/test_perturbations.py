import numpy as np
import pytest
import torch
from lesionkit.augmentation import perturbations
from lesionkit.augmentation.perturbations import KINDS, Perturbation
from scipy import ndimage

GREY = torch.full((1, 2, 64, 64, 12), 0.49)
CROPS = torch.rand((3, 2, 20, 20, 4), generator=torch.Generator().manual_seed(0))


def test_noise_levels_mean_what_the_manual_says():
    assert Perturbation("gaussian", 10, 0, 1)(GREY).std().item() == pytest.approx(0.1, rel=0.02)
    assert Perturbation("poisson", 10, 0, 1)(GREY).std().item() == pytest.approx(0.1 * 0.7, rel=0.02)
    speckled = Perturbation("salt_and_pepper", 20, 0, 1)(GREY)
    assert [(speckled == value).float().mean().item() for value in (0, 1)] == pytest.approx([0.1, 0.1], rel=0.03)


def test_blur_is_a_7_by_7_gaussian_in_the_plane():
    expected = ndimage.gaussian_filter(CROPS, np.sqrt(2), radius=3, axes=(2, 3))
    inner = np.s_[:, :, 3:-3, 3:-3]
    np.testing.assert_allclose(Perturbation("blur", 2, 0, 1)(CROPS)[inner], expected[inner], atol=1e-5)


def test_motion_keeps_the_middle_of_k_space_and_vanishes_with_the_movement(monkeypatch):
    crop = 0.4 + CROPS[:1] / 5
    moved = Perturbation("motion", 2, 0, 2)(crop)
    assert (moved - crop).abs().mean() > 0.02
    torch.testing.assert_close(moved.mean(dim=3), crop.mean(dim=3), rtol=0, atol=5e-3)
    monkeypatch.setattr(perturbations, "_MOTION_DEGREES", 0)
    monkeypatch.setattr(perturbations, "_MOTION_MM", 0)
    torch.testing.assert_close(Perturbation("motion", 2, 0, 2)(crop), crop)


@pytest.mark.parametrize("kind", KINDS)
def test_a_draw_depends_on_the_seed_and_not_on_batch_mates(kind):
    change = Perturbation(kind, 2, 0, 1)
    assert torch.equal(change(CROPS)[2], change(CROPS[2:])[0])
    assert torch.equal(change(CROPS), Perturbation(kind, 2, 1, 1)(CROPS)) == (kind == "blur")
