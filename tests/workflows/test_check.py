import nibabel as nib
import numpy as np
import pytest

from tests.helpers import IDH, TUMOR_TYPE, edited, refusal, run, sample_data, table

CENTER = ["center_r", "center_a", "center_s"]


def test_real_brains_match_the_centres_and_sizes_from_scipy(tmp_path):
    run(TUMOR_TYPE, "check", tmp_path, [], manifest=sample_data("brain/tumor_type.csv"), save_crops=True)
    found, expected = table(tmp_path / "eval/cases.csv"), table(sample_data("brain/expected.csv"))
    np.testing.assert_allclose(found[CENTER], expected[CENTER], atol=0.06)
    np.testing.assert_array_equal(found[["extent_mm", "crop_size"]], expected[["extent_mm", "crop_size"]])
    for row in expected.itertuples():
        crop = nib.load(tmp_path / f"eval/crops/{row.case_id}.nii.gz")
        assert crop.shape == (*[row.crop_size] * 3, 4)
        middle = nib.affines.apply_affine(crop.affine, [(row.crop_size - 1) / 2] * 3)
        assert middle == pytest.approx([row.center_r, row.center_a, row.center_s], abs=0.56)


def test_phantoms_fill_each_size_bin_with_each_class_alike(tmp_path, phantoms):
    cases = table(run(IDH, "check", tmp_path, manifest=phantoms()) / "eval/cases.csv").merge(table(phantoms()))
    assert cases.groupby(["crop_size", "label"]).size().tolist() == [8] * 6
    assert set(cases["status"]) == {"ok"}


def test_every_case_gets_a_status_and_no_id_leaves_the_folder(tmp_path, phantoms):
    def spoil(rows):
        rows.loc[0, "case_id"], rows.loc[1, "mask"] = "../../x", "gone.nii"
        return rows[:2].drop(columns="label")

    manifest = edited(phantoms(), tmp_path / "cases.csv", spoil)
    assert "phantom0_0001: mask:" in refusal(IDH, "check", tmp_path, manifest=manifest, save_crops=True)
    assert list(table(tmp_path / "eval/cases.csv")["status"]) == ["ok", "error"]
    assert [path.parent for path in tmp_path.rglob("*.nii.gz")] == [tmp_path / "eval/crops"]
