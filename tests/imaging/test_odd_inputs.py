import nibabel as nib
import numpy as np
import pytest

from tests.helpers import IDH, STAGE2, refusal, sample_data, table


@pytest.mark.parametrize(("bundle", "manifest"), [(IDH, "brain.csv"), (STAGE2, "prostate.csv")])
def test_check_gives_what_each_odd_input_expects(tmp_path, bundle, manifest):
    manifest = sample_data("odd_inputs", manifest)
    refusal(bundle, "check", tmp_path, [], manifest=manifest, save_crops=True)
    rows = table(tmp_path / "eval/cases.csv").merge(table(manifest)[["case_id", "expected"]])
    assert len(rows) == len(table(manifest))

    def crop(case_id):
        return nib.load(tmp_path / f"eval/crops/{case_id}.nii.gz").get_fdata()

    for row in rows.itertuples():
        if row.expected.startswith("an error"):
            assert row.status == "error"
            reason = row.expected.removeprefix("an error: ")
            assert rows["message"].str.contains(reason)[row.Index], row.message
        elif row.expected == "ok":
            assert row.status == "ok"
        elif row.expected.startswith("centred"):
            assert row.status == "ok"
            assert np.linalg.norm(np.subtract([row.center_r, row.center_a, row.center_s], [14, 18, 8])) < 1
        elif row.expected.startswith("close to"):
            found, expected = crop(row.case_id), crop("reference")
            assert not found[expected == 0].any()
            assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > 0.98
        else:
            np.testing.assert_allclose(crop(row.case_id), crop("reference"), atol=1e-3, err_msg=row.case_id)
            assert "extent" not in row.expected or 26 <= row.extent_mm <= 28
