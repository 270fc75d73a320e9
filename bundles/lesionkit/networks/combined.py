"""A `features` model and a trained network, whose probabilities are mixed."""

from typing import Any

import torch
from lesionkit.networks.feature_input import SHAPE
from lesionkit.networks.feature_network import FeatureNetwork
from lesionkit.networks.fusion import image_network
from lesionkit.networks.layout import guard_layout
from lesionkit.networks.offers import Readout
from torch import Tensor, nn
from torch.nn import functional


def both_in_one(finished: Tensor, picture: Tensor, features: Tensor, margin: int) -> Tensor:
    """One image, in thirds along z: the network's input, that crop as it is shown, and the features' input in a row.

    Each third is an even `margin` deeper than the crop, to make room for the last.
    """
    first, middle = functional.pad(finished, (0, margin)), functional.pad(picture, (margin // 2, margin // 2))
    last = functional.pad(features.flatten(1), (0, first[0].numel() - features[0].numel())).view_as(first)
    return torch.cat([first, middle, last], dim=3).half().float()


class CombinedNetwork(FeatureNetwork):
    """`trained` has the `share` of the answer. The other arguments are those of the `features` model."""

    def __init__(self, trained: nn.Module, share: float, margin: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        guard_layout(trained)
        self.trained, self.share, self.margin = trained, float(share), margin
        self.shape, self.voxels = list(SHAPE), SHAPE[0] * SHAPE[1] * SHAPE[2]

    def own_part(self, image: Tensor) -> Tensor:
        row = image.chunk(3, dim=4)[2].flatten(2)[:, :, : self.voxels]
        return row.reshape(image.shape[0], image.shape[1], self.shape[0], self.shape[1], self.shape[2])

    def _crop(self, image: Tensor) -> Tensor:
        return image.chunk(3, dim=4)[0][:, :, :, :, : -self.margin].contiguous()

    def answer(self, image: Tensor, features: Tensor, covariates: Tensor | None) -> Tensor:
        own = self.head(self.standardised(features, covariates))
        if self.share == 0:
            return own
        if self.covariates is not None:
            theirs = self.trained(self._crop(image), covariates)
        else:
            theirs = self.trained(self._crop(image))
        return ((1 - self.share) * own.softmax(dim=1) + self.share * theirs.softmax(dim=1)).clamp_min(1e-30).log()

    def attention(self, image: Tensor, readout: Readout) -> Tensor:
        """The trained network's."""
        return image_network(self.trained).attention(self._crop(image), readout)  # type: ignore[operator]
