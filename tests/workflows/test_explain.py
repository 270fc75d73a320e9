import nibabel as nib
import numpy as np
import pytest
from lesionkit.imaging.loading import read_volume
from lesionkit.imaging.overlay import onto_scan
from lesionkit.imaging.volume import Grid
from scipy import ndimage

from tests.helpers import IDH, STAGE2, edited, run, sample_data, table


@pytest.mark.parametrize("bundle", [IDH, STAGE2])
def test_attention_falls_in_the_lesion_more_than_its_share_of_the_crop(tmp_path, trained, phantoms, bundle):
    manifest = edited(phantoms(bundle, 1), tmp_path / "cases.csv", lambda rows: rows[:12])
    run(bundle, "explain", tmp_path, manifest=manifest, model_dir=trained(bundle) / "models")
    ratios = []
    for case in table(manifest).itertuples():
        attention = nib.load(tmp_path / f"eval/attention/{case.case_id}.nii.gz").get_fdata()
        lesion, crop = nib.load(case.mask).get_fdata() > 0, attention > 0
        ratios.append(attention[lesion & crop].mean() / attention[crop].mean())
        assert (tmp_path / f"eval/attention/{case.case_id}.png").is_file()
    assert np.mean(ratios) > 1.05


def test_a_map_lands_where_its_token_is_in_a_scan_stored_any_way():
    crop, values = Grid.around(np.array([10.0, -5, 3]), np.eye(3), [1, 1, 1], [32] * 3), np.zeros((4, 4, 4), np.float32)
    values[2, 1, 1] = 1
    scan = Grid.around(np.zeros(3), np.array([[0, -1, 0], [0.8, 0, 0.6], [-0.6, 0, 0.8]]), [1, 1.5, 2], [70, 60, 40])
    found = nib.affines.apply_affine(scan.affine, ndimage.center_of_mass(onto_scan(values, crop, scan, order=1)))
    assert found == pytest.approx([14, -9, -1], abs=0.1)


@pytest.mark.parametrize(
    ("bundle", "name", "files"),
    [(IDH, "brain/idh.csv", {"": "flair"}), (STAGE2, "prostatex/risk.csv", {"": "t2", "t2": "t2", "adc": "adc"})],
    ids=["LPS NIfTI", "tilted DICOM"],
)
def test_on_real_scans_the_map_surrounds_the_lesion_on_the_scans_own_grid(tmp_path, trained, bundle, name, files):
    manifest = edited(sample_data(name), tmp_path / "cases.csv", lambda rows: rows[:1])
    run(bundle, "explain", tmp_path, manifest=manifest, model_dir=trained(bundle) / "models")
    center = table(run(bundle, "check", tmp_path, manifest=manifest) / "eval/cases.csv").filter(like="center_")
    case = table(manifest).iloc[0]
    for folder, sequence in files.items():
        attention, scan = (
            nib.load(tmp_path / "eval/attention" / folder / f"{case.case_id}.nii.gz"),
            read_volume(case[sequence]),
        )
        assert attention.shape == scan.data.shape
        np.testing.assert_allclose(attention.affine, scan.affine, atol=1e-3)
        middle = nib.affines.apply_affine(attention.affine, ndimage.center_of_mass(attention.get_fdata() > 0))
        assert np.linalg.norm(middle - center.to_numpy()[0]) < 2
