"""Several networks, and mirrored views, as one network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lesionkit.networks.layout import guard_layout


class Ensemble(nn.Module):
    """Returns the logarithm of the members' mean probabilities, so that a softmax gives those probabilities back.

    With `flips`, each member also averages over the four mirror images in the first two axes.
    """

    def __init__(self, members: Sequence[nn.Module], flips: bool = False) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.flips = flips
        self.votes = nn.Identity()  # A place to hook, for those who want each member's probabilities.
        guard_layout(self)

    def forward(self, image: Tensor) -> Tensor:
        return self.votes(self.member_probabilities(image)).mean(dim=1).clamp_min(1e-30).log()

    def member_probabilities(self, image: Tensor) -> Tensor:
        """(batch, members, classes)."""
        views = [image, image.flip(2), image.flip(3), image.flip(2, 3)] if self.flips else [image]
        probabilities = []
        for member in self.members:
            probabilities.append(torch.stack([member(view).softmax(dim=1) for view in views]).mean(dim=0))
        return torch.stack(probabilities, dim=1)
