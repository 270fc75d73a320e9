"""Published weights, from Hugging Face or a folder, as a `SliceEncoder`."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lesionkit.errors import UserError
from lesionkit.files import read_json, sha256
from lesionkit.models import WithoutRandomWeights
from lesionkit.networks.feature_input import SIDE
from lesionkit.networks.slice_encoder import SliceEncoder
from lesionkit.process import quiet
from torch import Tensor
from torch.nn import functional

DEFAULT_ENCODER = "facebook/dinov2-small"
HUB_WEIGHTS = "model.safetensors"
_FILES = ("config.json", HUB_WEIGHTS)
_WAYS_OUT = (
    f"Give --encoder FOLDER, with the {' and '.join(_FILES)} of a model such as {DEFAULT_ENCODER} in that folder, "
    "or --encoder none to do without an encoder."
)
_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_TIMM_HEADS = {"vit_tiny": 3, "vit_small": 6, "vit_base": 12, "vit_large": 16}
_TIMM_NAMES = {
    "embeddings.cls_token": "cls_token",
    "embeddings.mask_token": "mask_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.attention": "attn",
    "attention.output.dense": "attn.proj",
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
    "layernorm": "norm",
}


def load_encoder(source: str | Path = DEFAULT_ENCODER) -> SliceEncoder:
    """DINOv2 as `transformers` stores it, or a plain ViT as timm does."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    config_file, weights_file = (_find(str(source), name) for name in _FILES)
    try:
        weights = {name: tensor.float() for name, tensor in load_file(weights_file).items()}
        return _converted(read_json(config_file), weights, (sha256(config_file)[:8] + sha256(weights_file)[:24]))
    except (SafetensorError, UserError) as error:
        raise UserError(f"The encoder {source} is damaged ({error}). {_WAYS_OUT}") from None
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise UserError(
            f"The encoder {source} is neither DINOv2 nor a plain ViT from timm, with patches of 8, 14 or 16 pixels. "
            f"{_WAYS_OUT}"
        ) from error


def _find(source: str, name: str) -> Path:
    folder = Path(source).expanduser()
    if folder.is_dir():
        if not (folder / name).is_file():
            raise UserError(f"The encoder's folder {folder} has no {name}. {_WAYS_OUT}")
        return folder / name
    return download(source, name, f"The encoder {source} is not a folder, and it", _WAYS_OUT)


def download(model: str, name: str, subject: str, ways_out: str) -> Path:
    """The file `name` of a model on Hugging Face. `subject` begins the error, and `ways_out` ends it."""
    from huggingface_hub import hf_hub_download

    try:
        with quiet("httpx", "httpx2"):  # It logs each request, with the harmless refusals among them.
            return Path(hf_hub_download(model, name))
    except Exception as error:  # Its errors have no common base, and differ between its versions.
        raise UserError(
            f"{subject} could not be fetched from Hugging Face: the name is unknown, it has no {name}, "
            f"or this computer is offline ({type(error).__name__}). {ways_out}"
        ) from error


def _converted(config: Mapping[str, Any], weights: dict[str, Tensor], fingerprint: str) -> SliceEncoder:
    if config.get("model_type") == "dinov2" and config.get("hidden_act", "gelu") == "gelu":
        heads, colours = config["num_attention_heads"], _IMAGENET
    else:
        heads, colours = _TIMM_HEADS[config["architecture"].partition("_patch")[0]], config["pretrained_cfg"]
    weights = in_our_layout(weights)
    width, _, patch, _ = weights["patch_embed.proj.weight"].shape
    depth = sum(name.endswith("attn.qkv.weight") for name in weights)
    if SIDE % patch:
        raise ValueError(f"patches of {patch} pixels")
    mlp_ratio = len(weights["blocks.0.mlp.0.bias"]) / width
    with WithoutRandomWeights():
        encoder = SliceEncoder(SIDE, patch, width, depth, heads, mlp_ratio, fingerprint)
    state = _grey_embedding(weights, colours) | _positions(weights, SIDE // patch)
    for name, tensor in weights.items():
        if not name.startswith(("head.", "mask_token")):  # Anything else that we have no place for is refused.
            state[name] = tensor
    encoder.load_state_dict(state)
    return encoder


def in_our_layout(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A ViT's blocks as our `Block` has them, from those of timm or of `transformers`' DINOv2."""
    result = _in_timm_layout(weights) if any(name.endswith(".lambda1") for name in weights) else dict(weights)
    _fold_layer_scales(result)
    return {name.replace("mlp.fc1", "mlp.0").replace("mlp.fc2", "mlp.2"): tensor for name, tensor in result.items()}


def _in_timm_layout(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    result = {}
    for name, tensor in weights.items():
        for theirs, ours in _TIMM_NAMES.items():
            name = name.replace(theirs, ours)
        result[name] = tensor
    for name in [name for name in result if ".query." in name]:
        parts = [result.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        result[name.replace("query", "qkv")] = torch.cat(parts)
    return result


def _grey_embedding(weights: dict[str, Tensor], colours: Mapping[str, Any]) -> dict[str, Tensor]:
    """One layer that repeats grey in three colours, normalises them and embeds the patch."""
    mean, spread = (torch.tensor(colours[name]).view(1, 3, 1, 1) for name in ("mean", "std"))
    kernel = weights.pop("patch_embed.proj.weight") / spread
    bias = weights.pop("patch_embed.proj.bias") - (kernel * mean).sum(dim=(1, 2, 3))
    return {"embedding.weight": kernel.sum(dim=1).flatten(1), "embedding.bias": bias}


def _positions(weights: dict[str, Tensor], across: int) -> dict[str, Tensor]:
    table = weights.pop("pos_embed")
    stored = math.isqrt(table.shape[1] - 1)
    square = table[:, 1:].transpose(1, 2).unflatten(2, (stored, stored))
    resized = functional.interpolate(square, (across, across), mode="bicubic")
    return {"class_token": weights.pop("cls_token") + table[:, :1], "positions": resized.flatten(2).transpose(1, 2)}


def _fold_layer_scales(weights: dict[str, Tensor]) -> None:
    for name in [name for name in weights if name.endswith(("ls1.gamma", "ls2.gamma"))]:
        scale, layer = weights.pop(name), name.replace("ls1.gamma", "attn.proj").replace("ls2.gamma", "mlp.fc2")
        weights[f"{layer}.weight"] = weights[f"{layer}.weight"] * scale[:, None]
        weights[f"{layer}.bias"] = weights[f"{layer}.bias"] * scale
