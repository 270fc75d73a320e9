"""The components of `train.json` that tie MONAI's usual entries to one assignment."""

from collections.abc import Sequence
from typing import Any

import torch
from lesionkit.imaging.dataset import CropDataset
from lesionkit.learners.learner import Assignment
from lesionkit.networks.fusion import WithCovariates
from lesionkit.networks.layout import guard_layout
from lesionkit.spec.declaration import Declaration
from lesionkit.spec.names import Spec
from torch import nn


def prepared_dataset(data: Sequence[Any], prepared: CropDataset) -> CropDataset:
    """`data` is here for MONAI's users to set. The assignment was made from it, and `prepared` holds its cases."""
    return prepared


def _fusion(declaration: Declaration) -> dict[str, Any]:
    return {"classes": len(declaration.classes), "levels": declaration.levels}


def starting_network(network: nn.Module, assignment: Assignment, device: torch.device) -> nn.Module:
    """`network`, joined to any covariates, with the weights of the models that it builds on."""
    guard_layout(network)
    if (covariates := assignment.train.covariates()) is not None:
        network = WithCovariates(network, **_fusion(assignment.declaration))
        network.encoder.fit(covariates)
    assignment.start(network.to(device))
    return network


def spec_of_start(network: Spec, declaration: Declaration) -> Spec:
    """What builds the network that `starting_network` makes of `network`."""
    if not declaration.covariates:
        return network
    return {"_name_": "with_covariates", "network": network, **_fusion(declaration)}
