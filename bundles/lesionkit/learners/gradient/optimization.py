"""The optimizer, its schedule and the class weights."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import torch
from lesionkit.imaging.dataset import CropDataset
from lesionkit.networks.fusion import WithCovariates, image_network
from torch import Tensor, nn

_BLOCK = re.compile(r"(blocks|layer\d)\.\d+")  # Of a ViT or a ResNet.
_FUSION_RATE = 5e-3  # At a transformer's rate, the covariates' few weights would hardly leave zero.


def adam(
    network: nn.Module, lr: float, weight_decay: float, decoupled: bool = True, layer_decay: float = 1.0
) -> torch.optim.Adam:
    """AdamW, with no decay on biases, norms, tokens, position tables or codes. Or Adam, with L2 decay on everything.

    Each block's rate is `layer_decay` times that of the next.
    On a GPU its state and rate live on the device, as a CUDA graph requires.
    """
    matrices = {id(layer.weight) for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d)}
    trainable = [parameter for parameter in image_network(network).parameters() if parameter.requires_grad]
    fusion = list(network.head.parameters()) if isinstance(network, WithCovariates) else []
    decayed = [parameter for parameter in trainable if id(parameter) in matrices or not decoupled]
    others = [parameter for parameter in trainable if id(parameter) not in matrices and decoupled]
    shares = _shares_of_rate(image_network(network), layer_decay)
    layers = [
        ([one for one in parameters if shares[id(one)] == share], decay, lr * share)
        for share in sorted(set(shares.values()), reverse=True)
        for parameters, decay in ((decayed, weight_decay), (others, 0.0))
    ]
    device = trainable[0].device
    on_gpu = device.type == "cuda"
    groups = [
        {"params": parameters, "weight_decay": decay, "lr": torch.tensor(rate, device=device) if on_gpu else rate}
        for parameters, decay, rate in (*layers, (fusion, 0.0, max(lr, _FUSION_RATE)))
        if parameters
    ]
    return torch.optim.Adam(groups, fused=True, capturable=on_gpu, decoupled_weight_decay=decoupled)


def _shares_of_rate(network: nn.Module, layer_decay: float) -> dict[int, float]:
    """By each parameter's id. What comes before the first block is one layer, and so is what follows the last."""
    layers: dict[str, list[int]] = {}
    for name, parameter in network.named_parameters():
        block = _BLOCK.match(name)
        outside = "after" if layers.keys() - {"before"} else "before"
        layers.setdefault(block[0] if block else outside, []).append(id(parameter))
    return {one: layer_decay**steps for steps, ids in enumerate(reversed(layers.values())) for one in ids}


class WarmupCosine:
    """The share of the full rate at each update: a linear rise over `warmup` of the run, then half a cosine."""

    def __init__(self, warmup: float, decay: bool = True) -> None:
        self.warmup, self.decay = warmup, decay

    def __call__(self, update: int, updates: int) -> float:
        progress = (update + 0.5) / updates  # The middle of the update, so that none has a rate of zero.
        if progress < self.warmup:
            return progress / self.warmup
        return (1 + math.cos(math.pi * (progress - self.warmup) / (1 - self.warmup))) / 2 if self.decay else 1.0


def inverse_frequencies(dataset: CropDataset, classes: Sequence[str], device: torch.device) -> Tensor:
    counts = Counter(case.label for case in dataset.data)
    return torch.tensor([max(len(dataset), 1) / len(classes) / max(counts[name], 1) for name in classes], device=device)
