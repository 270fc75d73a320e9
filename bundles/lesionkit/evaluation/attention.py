"""Attention maps of a network or an ensemble."""

import torch
from torch import Tensor, nn

from lesionkit.errors import UserError
from lesionkit.networks.ensemble import Ensemble
from lesionkit.training.devices import exact_convolutions


@torch.no_grad()
def attention_maps(network: nn.Module, images: Tensor) -> Tensor:
    """(batch, maps, x, y, z) over the network's tokens. The members of an ensemble count equally. The peak is 1."""
    if images.is_cpu and len(images) > 1:  # A batch is no faster there, and its gradients take gigabytes.
        return torch.cat([attention_maps(network, image) for image in images.split(1)])
    maps = []
    for member in network.members if isinstance(network, Ensemble) else [network]:
        if not hasattr(member, "attention"):
            raise UserError(f"explain needs a network with attention maps, and {type(member).__name__} has none.")
        with exact_convolutions():
            own = member.attention(images)  # type: ignore[operator]
        maps.append(own / own.sum(dim=(1, 2, 3, 4), keepdim=True))
    mean = torch.stack(maps).mean(dim=0)
    return mean / mean.amax(dim=(1, 2, 3, 4), keepdim=True)
