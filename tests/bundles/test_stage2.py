import json
import shutil

import numpy as np
import pytest
import torch
from scripts.code_transformer import CodeTransformer, CrossAttention

from tests.helpers import STAGE1, STAGE2, edited, record, refusal, run, sample_data, table, weights


def test_full_size_shapes_and_scripting():
    network, image = CodeTransformer().eval(), torch.rand(1, 2, 128, 128, 12)
    with torch.no_grad():
        assert network.tokenizers[0](image[:, :1]).shape == (1, 1 + 3072, 256)
        logits = torch.jit.script(network)(image)
        narrow, corner = CodeTransformer(shape=(32, 32, 12)).eval(), image[:, :, :32, :32]  # It has the same layers.
        torch.testing.assert_close(torch.jit.script(narrow)(corner), narrow(corner))
    assert (logits.shape, len(network.layers)) == ((1, 3), 8)


def test_cross_attention_is_multi_head_attention_with_the_class_token_as_its_only_query():
    torch.manual_seed(0)
    cross, plain = CrossAttention(16, 4), torch.nn.MultiheadAttention(16, 4, batch_first=True)
    plain.in_proj_weight.data, plain.in_proj_bias.data = (
        torch.cat([cross.q.weight, cross.kv.weight]),
        torch.cat([cross.q.bias, cross.kv.bias]),
    )
    plain.out_proj = cross.proj
    own, other = torch.randn(2, 2, 9, 16)
    seen = cross.norm(torch.cat([own[:, :1], other[:, 1:]], dim=1))
    result = cross(own, [other])
    torch.testing.assert_close(result[:, :1], own[:, :1] + plain(seen[:, :1], seen, seen)[0])
    assert torch.equal(result[:, 1:], own[:, 1:])


@pytest.mark.parametrize("changed", [0, 1])
def test_each_class_token_depends_on_the_other_sequence(changed):
    torch.manual_seed(0)
    network = CodeTransformer(shape=(16, 16, 3), channels=(4, 8), codes=16, width=16, depth=1, heads=2)
    image = torch.rand(1, 2, 16, 16, 3)
    other = image.clone()
    other[:, changed] = torch.linspace(0, 1, 16)[:, None, None]
    before, after = (network.forward_features(x).view(2, 16)[1 - changed] for x in (image, other))
    assert (before - after).abs().max() > 1e-3


def test_stage_1_stays_frozen_bit_for_bit_and_gives_its_split(trained):
    first, second = weights(trained(STAGE1)), weights(trained(STAGE2))
    frozen = {name: name.replace("autoencoders", "tokenizers") for name in first if ".encoder." in name}
    assert len(frozen) == sum(".encoder." in name for name in second) > 40
    assert all(torch.equal(first[old], second[new]) for old, new in frozen.items())
    assert table(trained(STAGE1) / "eval/splits.csv").equals(table(trained(STAGE2) / "eval/splits.csv"))


def test_the_split_and_sizes_are_adopted_even_with_another_seed_and_fewer_labels(tmp_path, trained, phantoms):
    manifest = edited(phantoms(STAGE2), tmp_path / "cases.csv", lambda rows: rows.assign(label=rows["label"][9:]))
    settings = {"stage1_dir": trained(STAGE1) / "models", "seed": 5, "epochs": 1, "width": 16, "depth": 1}
    run(STAGE2, "training", tmp_path, [], manifest=manifest, **settings)
    both = table(tmp_path / "eval/splits.csv").merge(table(trained(STAGE1) / "eval/splits.csv"), on="case_id")
    assert list(both["split_x"]) == list(both["split_y"])
    assert record(tmp_path)["settings"]["channels"] == record(trained(STAGE1))["settings"]["channels"]


def test_a_stage_1_that_is_missing_leaky_or_different_is_refused(tmp_path, trained, phantoms):
    manifest, stage1 = phantoms(STAGE2), trained(STAGE1) / "models"
    missing = refusal(STAGE2, "training", tmp_path, manifest=manifest, stage1_dir=tmp_path / "none")
    assert "Stage 1 is missing" in missing
    assert f"lesionkit run {STAGE1} training --manifest" in missing
    for run_id, more in (("training", {"fold": 1}), ("cross_validation", {})):
        leaky = refusal(STAGE2, run_id, tmp_path, manifest=manifest, stage1_dir=stage1, **more)
        assert "was trained on the patients of" in leaky
        assert "--fold 1" in leaky
    assert "codes is 64 here" in refusal(STAGE2, "training", tmp_path, manifest=manifest, stage1_dir=stage1, codes=64)


def test_a_collapsed_codebook_is_refused_except_under_paper(tmp_path, phantoms, capsys):
    settings = {"manifest": phantoms(STAGE2), "epochs": 2, "codes": 512}
    stage1 = run(STAGE1, "training", tmp_path / "1", ["paper", "tiny"], **settings) / "models"
    assert "codebook has collapsed" in refusal(STAGE2, "training", tmp_path, stage1_dir=stage1, **settings)
    run(STAGE2, "training", tmp_path, ["paper", "tiny"], stage1_dir=stage1, **settings)
    assert "codebook has collapsed" in capsys.readouterr().out


def test_real_dicom_is_checked_trained_on_and_predicted_without_stage_1(tmp_path):
    manifest = sample_data("prostatex/significance.csv")
    cases = table(run(STAGE2, "check", tmp_path, [], manifest=sample_data("prostatex/risk.csv")) / "eval/cases.csv")
    points = np.array([point.split() for point in table(manifest)["point_lps"]], float) * [-1, -1, 1]
    np.testing.assert_allclose(cases[["center_r", "center_a", "center_s"]], points, atol=0.01)
    settings = {"manifest": manifest, "folds": 3, "epochs": 5}
    first = run(STAGE1, "training", tmp_path / "1", **settings)
    run(STAGE2, "training", tmp_path, ["significance", "tiny"], stage1_dir=first / "models", **settings)
    shutil.rmtree(first)
    predictions = table(run(STAGE2, "inference", tmp_path, manifest=manifest) / "eval/predictions.csv")
    assert (predictions["p_insignificant"] + predictions["p_significant"]).tolist() == pytest.approx([1] * 16)
    assert "ProstateX" not in json.dumps(record(tmp_path))
