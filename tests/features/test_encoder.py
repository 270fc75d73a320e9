import pytest
import torch
from lesionkit.errors import UserError
from lesionkit.learners.features.pretrained import DEFAULT_ENCODER, load_encoder
from lesionkit.networks.slice_encoder import SliceEncoder

from tests.features.encoders import timm_folder

WAYS_OUT = "--encoder FOLDER.*--encoder none"


def test_the_real_weights_give_what_transformers_gives():
    from transformers import Dinov2Model

    theirs, ours = Dinov2Model.from_pretrained(DEFAULT_ENCODER).eval(), load_encoder()
    grey = torch.rand(2, 112, 112, generator=torch.Generator().manual_seed(0)) * torch.linspace(0, 1, 112)
    mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]

    @torch.no_grad()
    def expected(slices):
        output = theirs((slices[:, None] - mean) / spread, output_hidden_states=True)
        stages = [theirs.layernorm(output.hidden_states[block]) for block in (3, 6, 9)]
        return torch.stack([*stages, output.last_hidden_state], dim=2)

    found = ours(grey[None, None], torch.ones(1, 2, 112, 112))
    torch.testing.assert_close(found.flatten(), expected(grey)[:, 1:].mean(dim=(0, 1)).flatten(), rtol=0, atol=1e-4)
    # In single precision, either library's own rounding moves single tokens by up to 4e-4.
    theirs.double()
    torch.testing.assert_close(ours.double().tokens(grey.double()), expected(grey.double()), rtol=0, atol=1e-4)


def test_a_folder_in_timms_layout_gives_what_torchs_layers_give(tmp_path):
    reference, grey = timm_folder(tmp_path), torch.rand(1, 112, 112)
    torch.testing.assert_close(load_encoder(tmp_path).tokens(grey)[:, :, -1], reference(grey), rtol=0, atol=1e-4)


def test_weights_that_we_have_no_place_for_are_refused(tmp_path):
    timm_folder(tmp_path, reg_token=torch.zeros(1, 4, 12))
    with pytest.raises(UserError, match=f"neither DINOv2.*{WAYS_OUT}"):
        load_encoder(tmp_path)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_damaged_or_missing_file_names_the_ways_out(tmp_path, name):
    timm_folder(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:40])
    with pytest.raises(UserError, match=f"damaged.*{WAYS_OUT}"):
        load_encoder(tmp_path)
    (tmp_path / name).unlink()
    with pytest.raises(UserError, match=f"has no {name}.*{WAYS_OUT}"):
        load_encoder(tmp_path)


@pytest.mark.parametrize("source", ["someone/not-cached", "/no/such/folder"])
def test_offline_the_error_names_the_ways_out(monkeypatch, source):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match=WAYS_OUT):
        load_encoder(source)


def test_a_lesion_in_one_patch_gives_that_patchs_tokens():
    torch.manual_seed(0)
    encoder = SliceEncoder(side=8, patch=4, width=12, depth=2, heads=2, mlp_ratio=2.0)
    images, lesion = torch.rand(1, 2, 3, 8, 8), torch.zeros(1, 3, 8, 8)
    lesion[0, 2, 5, 1] = 1
    torch.testing.assert_close(encoder(images, lesion)[0, 1], encoder.tokens(images[0, 1])[2, 1 + 2].flatten())
