import json

import torch
from safetensors.torch import save_file
from torch import nn


def timm_folder(folder, **extra):
    """A one-block ViT in timm's layout, and the same made of torch's own layers."""
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    embed, norm = nn.Conv2d(3, 12, 16, 16), nn.LayerNorm(12, 1e-6)
    layer = nn.TransformerEncoderLayer(12, 3, 48, 0, "gelu", 1e-6, batch_first=True, norm_first=True)
    parts = {"attn.proj": layer.self_attn.out_proj, "mlp.fc1": layer.linear1, "mlp.fc2": layer.linear2}
    parts = {f"blocks.0.{name}": part for name, part in (parts | {"norm1": layer.norm1, "norm2": layer.norm2}).items()}
    parts |= {"patch_embed.proj": embed, "norm": norm, "head": nn.Linear(12, 5)}
    weights = {f"{name}.{kind}": value for name, part in parts.items() for kind, value in part.state_dict().items()}
    weights |= {f"blocks.0.attn.qkv.{kind}": getattr(layer.self_attn, f"in_proj_{kind}") for kind in ("weight", "bias")}
    weights |= {"cls_token": torch.randn(1, 1, 12), "pos_embed": torch.randn(1, 50, 12)}
    save_file(weights | extra, folder / "model.safetensors")
    config = {"architecture": "vit_tiny_patch16_224", "pretrained_cfg": {"mean": [0.5] * 3, "std": [0.25] * 3}}
    (folder / "config.json").write_text(json.dumps(config))

    def reference(grey):
        patches = embed((grey[:, None].expand(-1, 3, -1, -1) - 0.5) / 0.25).flatten(2).transpose(1, 2)
        return norm(layer(torch.cat([weights["cls_token"], patches], dim=1) + weights["pos_embed"]))

    return reference
