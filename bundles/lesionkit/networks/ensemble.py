"""Several networks, and mirrored views, as one network."""

from collections.abc import Sequence
from typing import Any

import torch
from lesionkit.networks.feature_network import FeatureNetwork
from lesionkit.networks.fusion import WithCovariates
from lesionkit.networks.layout import guard_layout
from torch import Tensor, nn


class Ensemble(nn.Module):
    """Returns the logarithm of the members' mean probabilities, so that a softmax gives those probabilities back.

    With `flips`, each member also averages over the four mirror images in the first two axes.
    """

    def __init__(self, members: Sequence[nn.Module], flips: bool = False) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.flips = flips
        self.votes = nn.Identity()  # A place to hook, for those who want each member's probabilities.
        for network in (*members, self):
            guard_layout(network)

    def forward(self, image: Tensor) -> Tensor:
        logits = []
        for member in self.members:
            logits.append(torch.stack([member(view) for view in self._views(image)]))
        return self._averaged(logits)

    def _views(self, image: Tensor) -> list[Tensor]:
        return [image, image.flip(2), image.flip(3), image.flip(2, 3)] if self.flips else [image]

    def _averaged(self, logits: list[Tensor]) -> Tensor:
        """Each member's are (views, batch, classes). The votes are (batch, members, classes)."""
        votes = torch.stack([own.softmax(dim=2).mean(dim=0) for own in logits], dim=1)
        return self.votes(votes).mean(dim=1).clamp_min(1e-30).log()


class EnsembleWithCovariates(Ensemble):
    def forward(self, image: Tensor, covariates: Tensor | None = None) -> Tensor:
        logits = []
        for member in self.members:
            logits.append(torch.stack([member(view, covariates) for view in self._views(image)]))
        return self._averaged(logits)


class FeatureEnsemble(Ensemble):
    """Folds of a `features` model. They have one frozen encoder, which is stored once and run once."""

    def __init__(self, members: Sequence[Any]) -> None:
        for member in members:
            member.encoder = members[0].encoder
        super().__init__(members)

    def forward(self, image: Tensor, covariates: Tensor | None = None) -> Tensor:
        features, logits = self.members[0].forward_features(image), []  # type: ignore[operator]
        for member in self.members:
            logits.append(member.answer(image, features, covariates)[None])  # type: ignore[operator]
        return self._averaged(logits)


def ensemble_of(members: Sequence[nn.Module], flips: bool = False) -> Ensemble:
    if isinstance(members[0], FeatureNetwork):
        return FeatureEnsemble(members)
    return (EnsembleWithCovariates if takes_covariates(members[0]) else Ensemble)(members, flips)


def members_of(network: nn.Module) -> list[nn.Module]:
    return list(network.members) if isinstance(network, Ensemble) else [network]


def takes_covariates(network: nn.Module) -> bool:
    first = members_of(network)[0]
    return isinstance(first, WithCovariates) or (isinstance(first, FeatureNetwork) and first.covariates is not None)
