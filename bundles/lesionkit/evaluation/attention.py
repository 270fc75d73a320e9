"""Attention maps of a network or an ensemble."""

from functools import partial

import torch
from lesionkit.compute.devices import exact_convolutions
from lesionkit.errors import UserError
from lesionkit.networks.ensemble import members_of
from lesionkit.networks.fusion import WithCovariates, image_network
from lesionkit.networks.offers import MapsAttention
from torch import Tensor, nn


@torch.no_grad()
def attention_maps(network: nn.Module, images: Tensor, covariates: Tensor | None = None) -> Tensor:
    """(batch, maps, x, y, z) over the network's tokens. The members of an ensemble count equally. The peak is 1."""
    if images.is_cpu and len(images) > 1:  # A batch is no faster there, and its gradients take gigabytes.
        rows = [slice(row, row + 1) for row in range(len(images))]
        return torch.cat(
            [attention_maps(network, images[r], None if covariates is None else covariates[r]) for r in rows]
        )
    maps = []
    for member in members_of(network):
        if not isinstance(reader := image_network(member), MapsAttention):
            raise UserError(f"explain needs a network with attention maps, and {type(reader).__name__} has none.")
        readout = partial(member.fuse, covariates=covariates) if isinstance(member, WithCovariates) else nn.Identity()
        with exact_convolutions():
            own = reader.attention(images, readout)
        maps.append(own / own.sum(dim=(1, 2, 3, 4), keepdim=True))
    mean = torch.stack(maps).mean(dim=0)
    return mean / mean.amax(dim=(1, 2, 3, 4), keepdim=True)
