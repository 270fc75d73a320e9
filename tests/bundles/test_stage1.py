import nibabel as nib
import numpy as np
import pytest
import torch
from scripts.code_revival import ReviveCodes
from scripts.paired_vqvae import PairedVqVae, VqVaeLoss

from tests.helpers import STAGE1, edited, metrics, record, run, table, weights


def small():
    torch.manual_seed(0)
    return PairedVqVae(shape=(16, 16, 3), channels=(4, 8), codes=16)


def test_full_size_shapes_and_scripting():
    network, image = PairedVqVae().eval(), torch.rand(1, 2, 128, 128, 12)
    with torch.no_grad():
        corner = image[:, :, :16, :16]
        torch.testing.assert_close(torch.jit.script(network)(corner), network(corner))
        coded = network.with_codes(image)
    assert (coded.reconstruction.shape, coded.indices.shape) == (image.shape, (1, 2, 16, 16, 12))
    assert coded.vectors[0].shape == (12, 16, 16, 256)
    assert network.autoencoders[0].encoder.quantizer.codebook.shape == (128, 256)


def test_the_sequences_share_nothing_and_the_loss_is_the_papers():
    network, image = small(), torch.rand(2, 2, 16, 16, 3)
    coded = network.with_codes(image)
    other = network(torch.cat([image[:, :1], torch.rand_like(image[:, 1:])], dim=1))
    assert torch.equal(other[:, 0], coded.reconstruction[:, 0])
    vectors, codes = coded.vectors[0], coded.codes[0]
    to_vectors, to_codes = torch.autograd.grad(
        VqVaeLoss()(coded._replace(reconstruction=image), image), [vectors, codes]
    )
    torch.testing.assert_close(to_codes, 2 * (codes - vectors) / codes.numel())
    torch.testing.assert_close(to_vectors, -0.25 * to_codes)


def test_dead_codes_come_back_and_live_ones_stay():
    network, image = small(), torch.rand(2, 2, 16, 16, 3)
    autoencoder = network.autoencoders[0]
    codebook = autoencoder.encoder.quantizer.codebook
    codebook.data[1:] += 1000
    live = codebook[0].clone()
    assert network.with_codes(image).indices[:, 0].unique().tolist() == [0]
    ReviveCodes().redraw(autoencoder)
    assert len(network.with_codes(image).indices[:, 0].unique()) >= 14
    assert torch.equal(codebook[0], live)


def test_training_logs_each_sequence_and_keeps_its_codes(trained):
    last, scores = record(trained(STAGE1))["training"]["history"][-1], metrics(trained(STAGE1))
    assert {f"val_{name}_{s}" for name in ("mse", "codes_used", "perplexity") for s in ("t2", "adc")} <= last.keys()
    assert min(scores["codes_used"].values()) >= 28
    assert max(scores["mse"].values()) < 0.05


def test_reconstructions_and_code_maps_overlay_the_crop(tmp_path, trained, phantoms):
    manifest = edited(phantoms(STAGE1), tmp_path / "cases.csv", lambda rows: rows[:2].drop(columns="label"))
    run(STAGE1, "check", tmp_path, manifest=manifest, save_crops=True)
    for run_id in ("inference", "evaluation"):
        run(STAGE1, run_id, tmp_path, manifest=manifest, model_dir=trained(STAGE1) / "models")
    crop, rebuilt, codes = (
        nib.load(tmp_path / f"eval/{kind}/phantom0_0001.nii.gz") for kind in ("crops", "reconstructions", "codes")
    )
    np.testing.assert_allclose(rebuilt.affine, crop.affine)
    np.testing.assert_allclose(codes.affine @ [1, 2, 1, 1], crop.affine @ [5.5, 9.5, 1, 1], atol=1e-4)
    error = np.mean((rebuilt.get_fdata() - crop.get_fdata())[..., 1] ** 2)
    assert table(tmp_path / "eval/predictions.csv")["mse_adc"][1] == pytest.approx(error, rel=1e-4)
    both = np.stack([nib.load(path).get_fdata()[..., 0] for path in (tmp_path / "eval/codes").iterdir()])
    shares = np.unique(both, return_counts=True)[1] / both.size
    assert metrics(tmp_path)["seen"]["codes_used"]["t2"] == len(shares)
    assert metrics(tmp_path)["seen"]["perplexity"]["t2"] == pytest.approx(np.exp(-(shares * np.log(shares)).sum()))
    assert (tmp_path / "eval/reconstructions/phantom0_0001.png").stat().st_size > 10_000


def test_fine_tuning_keeps_the_codes_that_are_in_use(tmp_path, trained, phantoms):
    start, name = trained(STAGE1), "autoencoders.0.encoder.quantizer.codebook"
    settings = {"initial_model": start / "models", "epochs": 1, "learning_rate": 1e-9, "folds": 3}
    run(STAGE1, "training", tmp_path, [], manifest=phantoms(STAGE1, 1), **settings)
    assert torch.isclose(weights(tmp_path)[name], weights(start)[name], atol=1e-5).all(dim=1).sum() >= 20
