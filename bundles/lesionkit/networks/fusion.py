"""Joining covariates to any network's answer."""

from collections.abc import Sequence

import torch
from lesionkit.networks.layout import guard_layout
from torch import Tensor, nn


class CovariateEncoder(nn.Module):
    """From (batch, covariates) as they were read, with NaN for a blank, to standardised features, with 0 for one.

    For each covariate, `levels` has the categories that training had, by number, or None for a quantity. So a stored
    network, and each member of an ensemble, carries its own training split's encoding.
    """

    columns: Tensor
    levels: Tensor
    siblings: Tensor
    center: Tensor
    scale: Tensor

    def __init__(self, levels: Sequence[Sequence[int] | None]) -> None:
        super().__init__()
        # A feature is a column and a level. A quantity's level is -1, and -2 matches no cell.
        features = [
            (column, level) for column, own in enumerate(levels) for level in (own or [-1 if own is None else -2])
        ]
        self.inputs, self.width = len(levels), len(features)
        columns = torch.tensor([column for column, _ in features], dtype=torch.long)
        self.register_buffer("columns", columns, persistent=False)
        self.register_buffer("levels", torch.tensor([float(level) for _, level in features]), persistent=False)
        self.register_buffer("siblings", (columns[:, None] == columns).float(), persistent=False)
        self.register_buffer("center", torch.zeros(self.width))
        self.register_buffer("scale", torch.ones(self.width))

    def unscaled(self, covariates: Tensor) -> Tensor:
        """Quantities as they are, and 0 or 1 for each category. What is not known is NaN."""
        given = covariates.float().index_select(1, self.columns)
        quantity, hot = self.levels == -1, (given == self.levels).float()
        known = (quantity & ~given.isnan()) | (~quantity & (hot @ self.siblings > 0))
        return torch.where(quantity, given, hot).masked_fill(~known, float("nan"))

    def fit(self, training_covariates: Tensor) -> None:
        features = self.unscaled(training_covariates)
        self.center.copy_(features.nanmean(dim=0).nan_to_num())
        spread = (features - self.center).square().nanmean(dim=0).sqrt().nan_to_num()
        # A category keeps the scale of an even one, as a rare one would otherwise be the largest input.
        self.scale.copy_(torch.where(self.levels == -1, torch.where(spread > 0, spread, 1), 0.5))

    def forward(self, covariates: Tensor) -> Tensor:
        scores = (self.unscaled(covariates) - self.center) / self.scale
        return scores.masked_fill(scores.isnan(), 0.0).clamp(-4, 4)


class WithCovariates(nn.Module):
    """A linear head on the image's logits, the covariates and their products. It starts as the image's answer alone.

    Without `covariates`, all count as blank: the Model Zoo's checks give a network nothing but an image.
    """

    def __init__(self, network: nn.Module, classes: int, levels: Sequence[Sequence[int] | None]) -> None:
        super().__init__()
        self.network, self.encoder = network, CovariateEncoder(levels)
        guard_layout(network)
        self.head = nn.Linear(classes + (1 + classes) * self.encoder.width, classes)
        nn.init.eye_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        guard_layout(self)

    def forward(self, image: Tensor, covariates: Tensor | None = None, sides: Tensor | None = None) -> Tensor:
        if not torch.jit.is_scripting() and sides is not None:
            return self.fuse(self.network(image, sides), covariates)
        return self.fuse(self.network(image), covariates)

    def fuse(self, logits: Tensor, covariates: Tensor | None) -> Tensor:
        if covariates is None:
            covariates = torch.full((logits.shape[0], self.encoder.inputs), float("nan"), device=logits.device)
        encoded = self.encoder(covariates)
        return self.head(torch.cat([logits, encoded, (logits[:, :, None] * encoded[:, None]).flatten(1)], dim=1))


def image_network(network: nn.Module) -> nn.Module:
    return network.network if isinstance(network, WithCovariates) else network
