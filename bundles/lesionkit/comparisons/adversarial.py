"""ProstAdv (Hu et al. 2022): training on adversarial examples from the DDN attack (Rony et al. 2019)."""

import math
from collections.abc import Callable

import torch
from lesionkit.learners.gradient.objectives import Predict
from torch import Tensor, nn
from torch.nn import functional


def _length(changes: Tensor) -> Tensor:
    return torch.linalg.vector_norm(changes, dim=(1, 2, 3, 4), keepdim=True).clamp_min(1e-20)


def ddn_examples(
    predict: Callable[[Tensor], Tensor], images: Tensor, labels: Tensor, steps: int, norm: float, adjustment: float
) -> Tensor:
    """The gradient sets the direction alone. The L2 norm shrinks while a crop is misclassified, and grows otherwise.

    Gives each crop's smallest misclassified example, or else its last one.
    """
    images = images.float()
    change, best = torch.zeros_like(images), images
    radius = torch.full_like(_length(images), norm)
    smallest = torch.full_like(radius, math.inf)
    for step in range(steps):
        tried = (images + change).requires_grad_()
        logits = predict(tried).float()
        (gradient,) = torch.autograd.grad(functional.cross_entropy(logits, labels, reduction="sum"), tried)
        fooled = (logits.argmax(dim=1) != labels).view_as(radius)
        better = fooled & (_length(change) < smallest)
        best, smallest = torch.where(better, tried.detach(), best), torch.where(better, _length(change), smallest)
        stride = norm * (0.01 + 0.99 * (1 + math.cos(math.pi * step / steps)) / 2)  # Falls to a hundredth.
        change = change + stride * gradient / _length(gradient)
        radius = radius * torch.where(fooled, 1 - adjustment, 1 + adjustment)
        change = (images + change * radius / _length(change)).clamp(0, 1) - images
    return torch.where(smallest.isfinite(), best, images + change)


class AdversarialObjective:
    """The loss on each crop and on its adversarial example. `rms` is a voxel's typical change at the start."""

    capturable = True

    def __init__(self, network: nn.Module, steps: int = 5, rms: float = 0.005, adjustment: float = 0.05) -> None:
        self.network, self.steps, self.rms, self.adjustment = network, steps, rms, adjustment

    def __call__(
        self, predict: Predict, loss_function: Callable[..., Tensor], images: list[Tensor], labels: Tensor
    ) -> Tensor:
        (clean,) = images
        self.network.eval()  # The attack must not move the batch norms' statistics.
        norm = self.rms * math.sqrt(clean[0].numel())
        examples = ddn_examples(lambda batch: predict([batch]), clean, labels, self.steps, norm, self.adjustment)
        self.network.train()
        return loss_function(predict([torch.cat([clean.float(), examples])]).float(), labels.repeat(2))
