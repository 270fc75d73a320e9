"""A linear model on a lesion's measurements, a frozen encoder's description of it, and the covariates."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from lesionkit.networks.feature_input import SLICES, measurements_in, pictures_in
from lesionkit.networks.fusion import CovariateEncoder
from lesionkit.networks.offers import Classifier, MapsAttention, Readout
from lesionkit.networks.slice_encoder import SliceEncoder
from torch import Tensor, nn
from torch.nn import functional


class FeatureNetwork(Classifier, MapsAttention):
    """`encoder` is the arguments of a `SliceEncoder`, and `levels` those of a `CovariateEncoder`.

    A feature that is missing counts as the training cases' mean.
    """

    center: Tensor
    scale: Tensor

    def __init__(
        self,
        classes: int,
        sequences: int,
        measurements: int,
        encoder: Mapping[str, Any] | None,
        levels: Sequence[Sequence[int] | None],
    ) -> None:
        super().__init__()
        self.measurements = measurements
        self.encoder = SliceEncoder(**encoder) if encoder else None
        self.covariates = CovariateEncoder(levels) if levels else None
        self.encoded_width = sequences * self.encoder.features if self.encoder else 0
        width = measurements + self.encoded_width + (self.covariates.width if self.covariates else 0)
        self.register_buffer("center", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.head = nn.Linear(width, classes)

    def forward(self, image: Tensor, covariates: Tensor | None = None) -> Tensor:
        return self.answer(image, self.forward_features(image), covariates)

    def forward_features(self, image: Tensor) -> Tensor:
        return self.described(self.own_part(image))

    def own_part(self, image: Tensor) -> Tensor:
        return image

    def described(self, image: Tensor) -> Tensor:
        """The measurements, then the encoder's numbers for each sequence. They do not depend on the training cases."""
        measured = measurements_in(image, self.measurements)
        if self.encoder is not None:
            pictures, lesion = pictures_in(image)
            encoded = self.encoder(pictures, lesion).masked_fill(_absent(pictures), float("nan"))
            measured = torch.cat([measured, encoded.flatten(1)], dim=1)
        return measured

    def with_covariates(self, features: Tensor, covariates: Tensor | None) -> Tensor:
        if self.covariates is not None:
            if covariates is None:
                covariates = torch.full_like(features[:, :1], float("nan")).expand(-1, self.covariates.inputs)
            features = torch.cat([features, self.covariates.unscaled(covariates)], dim=1)
        return features

    def standardised(self, features: Tensor, covariates: Tensor | None) -> Tensor:
        scores = (self.with_covariates(features, covariates) - self.center) / self.scale
        return scores.masked_fill(scores.isnan(), 0.0)

    def answer(self, image: Tensor, features: Tensor, covariates: Tensor | None) -> Tensor:
        return self.head(self.standardised(features, covariates))

    def pushes(self, features: Tensor, covariates: Tensor | None) -> Tensor:
        """(batch, classes, features): what each adds to a class's lead over the others' mean, against the mean case."""
        return self.standardised(features, covariates)[:, None] * self._leads()

    def _leads(self) -> Tensor:
        weight = self.head.weight
        return (weight - weight.mean(dim=0)) * len(weight) / (len(weight) - 1)

    def attention(self, image: Tensor, readout: Readout) -> Tensor:
        """How far each patch of the lesion moved the answer, in either direction. With no encoder, the lesion."""
        pictures, lesion = pictures_in(image)
        if self.encoder is None:
            return _as_crop(functional.avg_pool2d(lesion, 4)[:, None])
        own, sequences = slice(self.measurements, self.measurements + self.encoded_width), image.shape[1]
        center, scale = (one[own].view(sequences, 1, -1) for one in (self.center, self.scale))
        scores = (self.encoder.patch_features(pictures) - center) / scale
        moved = torch.einsum("bspf,csf->bspc", scores, self._leads()[:, own].unflatten(1, (sequences, -1))).norm(dim=3)
        present = ~_absent(pictures)
        across = self.encoder.side // self.encoder.patch
        return _as_crop((moved * present * self.encoder.shares(lesion)[:, None]).unflatten(2, (SLICES, across, across)))


def _absent(pictures: Tensor) -> Tensor:
    """(batch, sequences, 1): whether a case lacks that sequence."""
    return pictures.flatten(2).amax(dim=2, keepdim=True) <= 0


def _as_crop(pictures: Tensor) -> Tensor:
    return pictures.flip(3, 4).transpose(2, 4)
