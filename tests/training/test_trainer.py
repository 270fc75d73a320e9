import copy

import numpy as np
import pytest
import torch
from lesionkit.compute.batching import pad_together, plan_epoch
from lesionkit.compute.devices import autocast, training_precision
from lesionkit.learners.gradient.metrics import Auc
from lesionkit.learners.gradient.objectives import match_labels
from lesionkit.learners.gradient.optimization import WarmupCosine, adam
from lesionkit.learners.gradient.trainer import LossOfBatch
from lesionkit.networks.hybrid_blocks import Conv, fold
from lesionkit.networks.varivit import VariViT
from monai.inferers import SimpleInferer
from torch import nn


def small():
    torch.manual_seed(0)
    return VariViT(max_side=24, patch_size=4, width=24, depth=2, heads=2)


@pytest.mark.parametrize("padded", [True, False], ids=["one padded pass", "a pass for each size"])
def test_a_mixed_update_has_the_gradient_of_eight_single_passes(padded):
    network = small().double()
    plain = copy.deepcopy(network)
    groups = [torch.randn(count, 4, side, side, side).double() for count, side in ((3, 16), (1, 20), (4, 24))]
    crops = [crop for group in groups for crop in group]
    labels, class_weights = torch.tensor([0, 1, 0, 0, 1, 0, 0, 0]), torch.tensor([0.6, 3.0])
    for crop, label in zip(crops, labels, strict=True):
        share = class_weights[label] / class_weights[labels].sum()
        (-share * plain(crop[None]).log_softmax(dim=1)[0, label]).backward()
    loss = LossOfBatch(network, SimpleInferer(), nn.CrossEntropyLoss(class_weights), match_labels)
    sides = torch.tensor([crop.shape[1:] for crop in crops])
    (loss([pad_together(groups, [24] * 3)], labels, sides) if padded else loss(groups, labels, None)).backward()
    for ours, expected in zip(network.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, expected.grad, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("mixed", [True, False], ids=["ga", "cbs"])
def test_an_epoch_sees_each_case_once(mixed):
    sizes = [64] * 21 + [80] * 30 + [96] * 14
    plan = plan_epoch(sizes, 8, mixed, np.random.default_rng(0))
    assert sorted(row for batch in plan for row in batch) == list(range(65))
    kinds = [len({sizes[row] for row in batch}) for batch in plan]
    first = [sizes[batch[0]] for batch in plan]
    assert max(kinds) == (3 if mixed else 1)
    assert first != sorted(first)


def test_the_schedule_rises_for_40_epochs_and_falls_as_a_cosine():
    rates = np.array([WarmupCosine(0.4)(update, 1000) for update in range(1000)])
    np.testing.assert_allclose(rates[:400], np.linspace(0, 1, 400), atol=2e-3)
    np.testing.assert_allclose(rates[400:], (1 + np.cos(np.linspace(0, np.pi, 600))) / 2, atol=2e-3)


def test_no_decay_on_biases_norms_and_tokens():
    network = small()
    decayed, spared = adam(network, 1e-3, 0.05).param_groups
    assert (decayed["weight_decay"], spared["weight_decay"], decayed["decoupled_weight_decay"]) == (0.05, 0, True)
    names = {id(parameter): name for name, parameter in network.named_parameters()}
    expected = {name for name in names.values() if "norm" in name or name.endswith(("bias", "cls_token"))}
    assert {names[id(parameter)] for parameter in spared["params"]} == expected


@pytest.fixture
def cpu_with_bf16(monkeypatch):
    """Any CPU can compute in bf16, if slowly. Without this, the default would be fp32 on some, and prove nothing."""
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    return torch.device("cpu")


def test_a_convolution_that_may_be_thin_stays_in_fp32(cpu_with_bf16):
    assert training_precision("auto", cpu_with_bf16, nn.Conv3d(64, 64, 3, padding=1)) == torch.float32


@pytest.mark.parametrize("slices", [1, 2, 3, 4, 5, 12])
def test_the_default_precision_gives_our_convolution_its_true_gradient_at_any_depth(slices, cpu_with_bf16):
    torch.manual_seed(0)
    conv = Conv(32, 32, 3, slices, through_plane=True)
    planes, gradients = fold(torch.randn(2, 32, 4, 4, slices)), []
    for precision in (torch.float32, training_precision("auto", cpu_with_bf16, conv)):
        with autocast(cpu_with_bf16, precision):
            gradients += torch.autograd.grad(conv(planes).float().square().sum(), conv.conv.weight)
    error = (gradients[0] - gradients[1]).norm() / gradients[0].norm()
    assert error == 0 if slices < 4 else 0 < error < 0.02  # Rounding shows that it did run in bf16.


def auc_of(logits, labels):
    metric = Auc()
    metric.update({"pred": logits, "label": labels})
    return metric.compute()


@pytest.mark.parametrize("labels", [[0, 1, 2] * 8, [0, 2, 2] * 8], ids=["all classes", "one is absent"])
def test_the_validation_auc_is_the_share_of_pairs_in_order(labels):
    torch.manual_seed(0)
    logits, labels = torch.randn(8, 3).repeat(3, 1), torch.tensor(labels)  # With ties.
    logits[::5] += torch.eye(3)[labels[::5]]
    scores = logits.double().softmax(dim=1)
    leads = [scores[labels == n, n, None] - scores[labels != n, n] for n in labels.unique()]
    assert auc_of(logits, labels) == pytest.approx(np.mean([(lead.sign().mean() + 1) / 2 for lead in leads]))


def test_the_validation_auc_of_one_class_or_of_a_diverged_network_is_undefined():
    assert np.isnan(auc_of(torch.eye(2), torch.tensor([1, 1])))
    assert np.isnan(auc_of(torch.full((2, 2), torch.nan), torch.tensor([0, 1])))
