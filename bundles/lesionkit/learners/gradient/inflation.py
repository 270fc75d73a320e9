"""Fitting outside weights, of a 2D or 3D ViT or ResNet, into one of our networks."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import torch
from lesionkit.errors import UserError, listing
from lesionkit.findings import warn
from lesionkit.learners.features.pretrained import in_our_layout
from lesionkit.networks.transformer import PatchEmbedding
from torch import Tensor, nn
from torch.nn import functional

logger = logging.getLogger(__name__)

_PATCHES, _STEM = "patch_embed.proj.weight", "conv1.weight"
_USUAL_HEAD_SIZE = 64


def load_outside(network: nn.Module, weights: Mapping[str, Tensor], head: nn.Module | None) -> None:
    """Load all that fits, but for `head`, which answered another question."""
    of_head = tuple(f"{name}." for name, module in network.named_modules() if module is head)
    own = {name: value for name, value in network.state_dict().items() if not name.startswith((*of_head, "layout"))}
    theirs = _of_network(in_our_layout(weights), own.keys())
    if "cls_token" in theirs and "pos_embed" in theirs:
        theirs["cls_token"] = theirs["cls_token"] + theirs["pos_embed"][:, :1]
    adapted = {name: _adapted(network, name, theirs[name], own[name]) for name in own if name in theirs}
    loaded = {name: value for name, value in adapted.items() if value.shape == own[name].shape}
    if not any(value.ndim > 1 for value in loaded.values()):
        raise UserError(
            f"Nothing in the initial model fits this network. It has {_example(theirs)}, and the network "
            f"{_example(own)}. VariViT takes a ViT of its own width, and the resnet18 and resnet50 overlays a ResNet."
        )
    if broken := [name for name, value in loaded.items() if not value.isfinite().all()]:
        raise UserError(f"The initial model's weights are not all numbers: {_grouped(broken)}.")
    neutral = _neutral(own, loaded)
    network.load_state_dict(loaded | neutral, strict=False)

    parameters = {name: value.numel() for name, value in network.named_parameters() if name in own}
    random = parameters.keys() - loaded.keys() - neutral.keys()
    biases = {name for name in parameters if name.endswith(".bias")}
    lines = {
        "Reshaped": [name for name in loaded if theirs[name].shape != own[name].shape],
        "Absent, and set to change nothing": (parameters.keys() & neutral.keys()) - biases,
        "Without a bias, so given zeros": biases & neutral.keys(),
        "Not loaded": [*random, *(f"{name}weight" for name in of_head)],
        "Not used": theirs.keys() - loaded.keys(),
    }
    share = sum(parameters[name] for name in parameters.keys() & loaded.keys()) / sum(parameters.values())
    details = listing(f"{title}: {_grouped(names)}" for title, names in lines.items() if names)
    logger.info("Loaded %d tensors of the initial model: %.1f%% of the encoder.%s", len(loaded), 100 * share, details)
    if random:
        warn("The initial model fits only part of the network. The rest starts at random.", [_grouped(random)])
    if "pos_embed" in theirs and "blocks.0.attn.qkv.weight" in loaded:
        usual, rest = divmod(own["blocks.0.attn.qkv.weight"].shape[1], _USUAL_HEAD_SIZE)
        if not rest and network.get_submodule("blocks.0.attn").heads != usual:
            warn(f"A published ViT of this width has {usual} heads. With other heads, its attention is scrambled.")


def _of_network(weights: Mapping[str, Tensor], own: Collection[str]) -> dict[str, Tensor]:
    """Without the prefix, such as `state_dict.module.`, under which the most names are the network's."""
    starts = ((name, 0 if dot is None else dot.end()) for name in weights for dot in (None, *re.finditer(r"\.", name)))
    counts = Counter(name[:start] for name, start in starts if name[start:] in own)
    most = max(counts.values(), default=0)
    prefix, *rivals = [prefix for prefix, count in counts.items() if count == most] or [""]
    if rivals and most > len(own) / 2:
        raise UserError(
            f"The initial model holds several networks, under {', '.join(map(repr, [prefix, *rivals]))}. "
            "Save the one that you want in a file of its own."
        )
    return {name.removeprefix(prefix): value for name, value in weights.items()}


def _adapted(network: nn.Module, name: str, theirs: Tensor, own: Tensor) -> Tensor:
    """`theirs` in the shape of `own`, if there is a way."""
    if theirs.shape == own.shape or theirs.ndim not in (4, 5) or len(theirs) != len(own):
        return theirs
    if name == _PATCHES and isinstance(embedding := network.get_submodule("patch_embed"), PatchEmbedding):
        size = embedding.size
        kernel = _for_channels(theirs, own.shape[1] // size**3)
        # Patches do not overlap, so each must see all its slices.
        return _resized(kernel if kernel.ndim == 5 else kernel[..., None], (size,) * 3).flatten(1)
    if own.ndim != 5:
        return theirs
    if name == _STEM:
        theirs = _resized(_for_channels(theirs, own.shape[1]), own.shape[2 : theirs.ndim])
    if theirs.ndim == 5:
        return theirs
    depth = own.shape[-1]  # In the middle slice alone, it starts as the 2D layer.
    return functional.pad(theirs[..., None], (depth // 2, (depth - 1) // 2))


def _for_channels(kernel: Tensor, channels: int) -> Tensor:
    """Sequences and colours are paired in turn. The answer to an image with equal channels stays as it was."""
    colours, sequences = torch.arange(kernel.shape[1])[:, None], torch.arange(channels)
    paired = ((sequences % len(colours) == colours) | (colours % channels == sequences)).float()
    return torch.einsum("oc...,cs->os...", kernel, paired / paired.sum(dim=1, keepdim=True))


def _resized(kernel: Tensor, sides: Iterable[int]) -> Tensor:
    """Each old weight is shared among the new ones that cover it, so the answer to an even patch stays as it was."""
    for side in sides:
        old = kernel.shape[2]
        shares = torch.eye(old).repeat_interleave(side, dim=1).view(old, side, old).sum(dim=2) / side
        kernel = kernel.movedim(2, -1) @ shares
    return kernel


def _neutral(own: Mapping[str, Tensor], loaded: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """What other networks do without: biases, and the weights of MedicalNet's shortcuts, which only add channels."""
    result = {}
    for name in own.keys() - loaded.keys():
        block, shortcut, part = name.partition(".downsample.")
        if shortcut and f"{block}.conv2.weight" in loaded and f"{block}.downsample.0.weight" not in loaded:
            result[name] = nn.init.dirac_(own[name].clone()) if part == "0.weight" else own[name]
        elif name.endswith(".bias") and name.removesuffix("bias") + "weight" in loaded:
            result[name] = own[name]
    return result | {name: torch.zeros_like(own[name]) for name in result if name.endswith(".bias")}


def _grouped(names: Iterable[str]) -> str:
    """`blocks.*.norm1` for the weights and biases of all such layers."""
    layers = sorted({re.sub(r"\d+\.", "*.", name.rpartition(".")[0] or name) for name in names})
    return ", ".join(layers[:12]) + (f" and {len(layers) - 12} more" if len(layers) > 12 else "")


def _example(weights: Mapping[str, Tensor]) -> str:
    matrices = (f"{name} of shape {tuple(value.shape)}" for name, value in weights.items() if value.ndim > 1)
    return next(matrices, "no layers")
