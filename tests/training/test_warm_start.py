import argparse
import logging
import shutil

import numpy as np
import pytest
import torch
from lesionkit.comparisons.monai_networks import resnet18
from lesionkit.errors import UserError
from lesionkit.files import sha256
from lesionkit.learners.gradient.inflation import load_outside
from lesionkit.learners.gradient.optimization import adam
from lesionkit.learners.gradient.outside_weights import OutsideWeights
from lesionkit.networks.varivit import VariViT
from lesionkit.shipping.pack import pack_bundle
from lesionkit.workflows.sources import is_outside
from monai.networks.nets import ResNet
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from tests.helpers import BUNDLES, IDH, SMALL, STORED, assert_same_weights, edited, record, refusal, run, weights

TORCHS_NAMES = {
    "self_attn.in_proj_": "attn.qkv.",
    "self_attn.out_proj": "attn.proj",
    "linear1": "mlp.fc1",
    "linear2": "mlp.fc2",
}


def flat_vit(patch=2, seed=0):
    """A 2D ViT of torch's own layers, and its weights under timm's names."""
    torch.manual_seed(seed)
    embed, norm = nn.Conv2d(3, 24, patch, patch), nn.LayerNorm(24, 1e-6)
    block = nn.TransformerEncoderLayer(24, 2, 96, 0.0, "gelu", 1e-6, batch_first=True, norm_first=True).eval()
    state = {"cls_token": torch.randn(1, 1, 24), "pos_embed": torch.zeros(1, 17, 24), "head.weight": torch.ones(2, 24)}
    for prefix, layer in {"patch_embed.proj": embed, "blocks.0": block, "norm": norm}.items():
        for name, value in layer.state_dict().items():
            for theirs, timms in TORCHS_NAMES.items():
                name = name.replace(theirs, timms)
            state[f"{prefix}.{name}"] = value

    def features(image, slabs):
        patches = embed(image).flatten(2).transpose(1, 2).repeat(1, slabs, 1)
        return norm(block(torch.cat([state["cls_token"], patches], dim=1)))[:, 0]

    return state, features


def small_varivit(channels=3, patch=2, depth=1):
    return VariViT(2, channels, 4 * patch, patch, 24, depth, 2).eval()


def along_z(image, slices):
    return image[..., None].expand(*image.shape, slices)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_an_inflated_vit_answers_as_the_2d_one(channels):
    state, features = flat_vit()
    network = small_varivit(channels)
    head = network.head.weight.clone()
    load_outside(network, state, network.head)
    network.positions.table.zero_()
    image = torch.randn(1, 3 if channels == 3 else 1, 8, 8)
    ours = network.forward_features(along_z(image.expand(1, channels, 8, 8), 4))
    torch.testing.assert_close(ours, features(image.expand(1, 3, 8, 8), slabs=2), atol=1e-5, rtol=0)
    assert torch.equal(network.head.weight, head)


def test_a_patch_of_another_size_gives_the_same_token_for_an_even_patch():
    state, _ = flat_vit(patch=7)
    network, colour = small_varivit(patch=8), torch.randn(1, 3, 1, 1)
    load_outside(network, state, network.head)
    theirs = functional.conv2d(colour.expand(1, 3, 7, 7), *(state[f"patch_embed.proj.{n}"] for n in ("weight", "bias")))
    torch.testing.assert_close(network.patch_embed(along_z(colour.expand(1, 3, 8, 8), 8)).flatten(), theirs.flatten())


def monais_resnet(**options):
    return ResNet("basic", [2, 2, 2, 2], [4, 8, 16, 32], conv1_t_stride=2, feed_forward=False, **options).eval()


def test_an_inflated_resnet_answers_as_the_2d_one():
    flat, network = monais_resnet(spatial_dims=2, bias_downsample=False), resnet18("ab", "xyz", 64, 24).eval()
    flat.train()(torch.randn(4, 3, 32, 32))
    load_outside(network, flat.eval().state_dict(), network.fc)
    network.fc, image = None, torch.randn(1, 3, 32, 32)
    torch.testing.assert_close(network(along_z(image, 8)), flat(image))


def test_a_medicalnet_checkpoint_answers_as_it_did(tmp_path):
    theirs = monais_resnet(n_input_channels=1, shortcut_type="A")
    content = {"epoch": 3, "state_dict": {f"module.{name}": value for name, value in theirs.state_dict().items()}}
    torch.save(content, tmp_path / "resnet_18.pth")
    network, image = resnet18("ab", "wxyz", 64, 24).eval(), torch.randn(1, 1, 32, 32, 32)
    load_outside(network, OutsideWeights.find(tmp_path / "resnet_18.pth").tensors(), network.fc)
    network.fc = None
    torch.testing.assert_close(network(image.expand(1, 4, -1, -1, -1)), theirs(image), atol=1e-4, rtol=1e-4)


def test_the_log_says_what_was_not_loaded(caplog):
    network = small_varivit(depth=2)
    with caplog.at_level(logging.INFO):
        load_outside(network, flat_vit()[0], network.head)
    assert "Reshaped: patch_embed.proj" in caplog.text
    assert "Not loaded: blocks.*.attn.proj" in caplog.text
    assert "Not used: head, pos_embed" in caplog.text
    assert "fits only part of the network" in caplog.text


def test_rates_fall_from_the_head_to_the_patches():
    network = small_varivit(depth=2)
    rates = {id(one): group["lr"] for group in adam(network, 1, 0, True, 0.5).param_groups for one in group["params"]}
    layers = [network.head, network.norm, network.blocks[1].norm1, network.blocks[0].mlp[0], network.patch_embed.proj]
    assert [rates[id(layer.weight)] for layer in layers] == [1, 1, 0.5, 0.25, 0.125]
    assert rates[id(network.cls_token)] == 0.125


def test_a_model_with_its_record_is_no_outside_weights(tmp_path):
    models = STORED / IDH / "models"
    assert not any(map(is_outside, ["", models, models / "model.pt", models / "model.json", tmp_path / "missing"]))
    assert is_outside(shutil.copy(models / "model.pt", tmp_path))


def test_a_warm_start_fits_the_head_and_records_its_weights(tmp_path):
    state, file = flat_vit()[0], tmp_path / "private.safetensors"
    save_file(state, file)
    settings = SMALL | {"initial_model": file, "epochs": 1, "learning_rate": 1e-9}
    done = run(IDH, "training", tmp_path, [], **settings)
    torch.testing.assert_close(weights(done)["blocks.0.mlp.0.weight"], state["blocks.0.mlp.fc1.weight"])
    head = weights(done)["head.weight"]
    np.testing.assert_allclose(head.sum(dim=0), 0, atol=1e-3)  # As a ridge model's are, and no random ones.
    assert head.abs().max() > 0.01
    assert record(done)["components"]["initial_weights"] == {"from": "a file", "sha256": sha256(file)}
    assert not record(done)["scans"]["complete"]
    packed = pack_bundle(BUNDLES / IDH, tmp_path / "pack", done / "models")
    assert not record(packed)["scans"]["complete"]
    assert not any(file.name in one.read_text() for one in [*packed.rglob("*.json"), *packed.rglob("*.md")])


def test_a_study_knows_its_weights_by_their_checksum(tmp_path):
    save_file(flat_vit()[0], file := tmp_path / "one.safetensors")
    run(IDH, "cross_validation", tmp_path, [], **SMALL | {"initial_model": file, "epochs": 1})
    before = (tmp_path / "models/fold_0/model.json").read_text()
    settings = SMALL | {"initial_model": (moved := file.rename(tmp_path / "moved.safetensors")), "epochs": 1}
    run(IDH, "cross_validation", tmp_path, [], **settings)
    assert (tmp_path / "models/fold_0/model.json").read_text() == before
    save_file(flat_vit(seed=1)[0], moved)
    assert "initial_weights has changed" in refusal(IDH, "cross_validation", tmp_path, [], **settings)


def test_a_resnet_starts_warm_with_covariates(tmp_path):
    state = monais_resnet(spatial_dims=2).state_dict()
    torch.save({"model": state}, file := tmp_path / "flat.pt")
    manifest = edited(SMALL["manifest"], tmp_path / "ages.csv", lambda rows: rows.assign(age=range(30, 30 + len(rows))))
    settings = {"manifest": manifest, "covariates": ["age"], "initial_model": file, "epochs": 1, "learning_rate": 1e-9}
    tuned = weights(run(IDH, "training", tmp_path, ["resnet18"], **SMALL | settings))
    torch.testing.assert_close(tuned["network.layer4.1.conv2.weight"].sum(dim=-1), state["layer4.1.conv2.weight"])


def test_weights_from_the_hub_are_those_of_their_file(tmp_path, monkeypatch):
    save_file(flat_vit()[0], file := tmp_path / "model.safetensors")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda name, _: {"timm/small": file}[name])
    settings = SMALL | {"epochs": 1}
    from_file = run(IDH, "training", tmp_path / "file", [], **settings, initial_model=file)
    from_hub = run(IDH, "training", tmp_path / "hub", [], **settings, initial_model="hf:timm/small")
    assert_same_weights(weights(from_hub), weights(from_file))
    assert record(from_hub)["scans"]["complete"]
    message = refusal(IDH, "training", tmp_path, [], **settings, initial_model="hf:timm/other")
    assert "offline" in message
    assert "give that file as --initial_model" in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: monais_resnet(spatial_dims=2).state_dict(), "Nothing in the initial model fits"),
        (lambda: [1, 2], "Nothing in the initial model fits"),
        (lambda: {"teacher": flat_vit()[0], "student": flat_vit()[0]}, "several networks"),
        (lambda: {"model": flat_vit()[0], "args": argparse.Namespace()}, "save the weights alone"),
        (lambda: flat_vit()[0] | {"norm.bias": torch.full((24,), torch.nan)}, "not all numbers"),
    ],
)
def test_weights_that_cannot_be_used_are_refused(tmp_path, content, cause):
    torch.save(content(), tmp_path / "weights.pth")
    with pytest.raises(UserError, match=cause):
        load_outside(small_varivit(), OutsideWeights.find(tmp_path / "weights.pth").tensors(), None)


@pytest.mark.parametrize("name", ["weights.pt", "weights.safetensors"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", b"version https://git-lfs"])
def test_a_failed_download_is_called_damaged(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match="damaged"):
        OutsideWeights.find(tmp_path / name).tensors()
