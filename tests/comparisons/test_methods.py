from itertools import combinations

import pytest
import torch
from lesionkit.comparisons import bigaug
from lesionkit.comparisons.adversarial import ddn_examples
from lesionkit.comparisons.jigsaw import distinct_orders, shuffle_tiles
from torch.nn import functional


@pytest.fixture
def images():
    torch.manual_seed(0)
    return 0.25 + torch.rand(4, 2, 10, 10, 3) / 2


def test_ddn_finds_the_nearest_mistake_of_a_linear_model(images):
    linear = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(600, 2))
    labels = linear(images).argmax(dim=1)
    examples = ddn_examples(linear, images, labels, steps=150, norm=0.5, adjustment=0.05)
    distances = linear(images).diff().abs()[:, 0] / linear[1].weight.diff(dim=0).norm()
    torch.testing.assert_close((examples - images).flatten(1).norm(dim=1), distances, rtol=0.06, atol=0)
    assert (linear(examples).argmax(dim=1) != labels).all()


def test_a_few_ddn_steps_raise_the_loss_more_than_noise_of_that_norm(images):
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(600, 32), torch.nn.GELU(), torch.nn.Linear(32, 3))
    labels = network(images).argmax(dim=1)
    change = ddn_examples(network, images, labels, steps=5, norm=0.12, adjustment=0.05) - images
    noise = change * torch.randn_like(change).sign()
    clean, noisy, attacked = (functional.cross_entropy(network(images + one), labels) for one in (0, noise, change))
    assert change.square().mean().sqrt() < 0.007
    assert attacked - clean > 5 * (noisy - clean).abs()


def test_jigsaw_moves_whole_tiles_in_distinct_orders(images):
    orders = distinct_orders()
    assert min((one != other).sum() for one, other in combinations(orders, 2)) >= 6
    shuffled = shuffle_tiles(images, torch.from_numpy(orders[:4]))
    assert torch.equal(shuffled[0], images[0])
    for place, source in enumerate(orders[2]):
        (x, y), (u, v) = divmod(place, 3), divmod(source, 3)
        assert torch.equal(
            shuffled[2, :, 3 * x : 3 * x + 3, 3 * y : 3 * y + 3], images[2, :, 3 * u : 3 * u + 3, 3 * v : 3 * v + 3]
        )


def test_bigaug_applies_each_of_nine_steps_to_half_of_the_crops(images, monkeypatch):
    for step in bigaug.STEPS:
        assert (step(images) - images).abs().mean() > 1e-3, step.__name__
    monkeypatch.setattr(bigaug, "STEPS", [lambda crops: crops + 0.1 for _ in bigaug.STEPS])
    steps_taken = bigaug.BigAug()(torch.zeros(4000, 1, 2, 2, 1))[:, 0, 0, 0, 0] * 10
    assert (steps_taken.mean().item(), steps_taken.var().item()) == pytest.approx((9 / 2, 9 / 4), rel=0.06)
