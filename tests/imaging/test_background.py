import numpy as np
import pytest
from lesionkit.errors import UserError
from lesionkit.imaging.background import raised_background
from lesionkit.imaging.loading import read_volume
from lesionkit.imaging.volume import Volume
from scipy import ndimage

from tests.helpers import BRAIN, brain_crop, sample_data, saved, small_brain, table
from tests.imaging.volumes import crop_of_tensors


def z_scored(scan, background=0.0):
    tissue = scan[scan > 0]
    return np.where(scan > 0, (scan - tissue.mean()) / tissue.std(), background).astype(np.float32)


FORMS = {
    "zero": z_scored,
    "NaN": lambda scan: z_scored(scan, np.nan),
    "minus one": lambda scan: z_scored(scan, -1),
    "above all tissue": lambda scan: z_scored(scan, 99),
    "shifted whole numbers": lambda scan: np.rint(z_scored(scan) * 30 + 1000).astype(np.int16),
    "unscaled with NaN": lambda scan: np.where(scan > 0, scan, np.nan),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_background_that_is_not_darkest_gives_the_unscaled_crop(tmp_path, form):
    arrays = small_brain(center=(9, 22, 18))
    for name in BRAIN:
        arrays[name][20:22, 20:22, 1:3] = 5  # Real brains have some tissue as dark as this.
    scaled = arrays | {name: FORMS[form](arrays[name]) for name in BRAIN}
    expected = brain_crop(saved(tmp_path, arrays))[0]
    crop, facts = brain_crop(saved(tmp_path, scaled))
    assert np.abs(crop - expected).mean() < 0.01
    assert np.quantile(np.abs(crop - expected), 0.998) < 0.05
    assert facts["notes"] == []
    np.testing.assert_array_equal(crop_of_tensors(scaled, sizes=(16, 24, 32), thresholds=(10, 20)), crop)


def test_a_lesion_in_such_a_background_is_far_from_tissue(tmp_path):
    arrays = {name: z_scored(np.pad(small_brain()[name], [(0, 50), (0, 0), (0, 0)]), 1) for name in BRAIN}
    mask = np.zeros(arrays["t1"].shape, np.uint8)
    mask[70:73, 20:23, 15:18] = 1
    with pytest.raises(UserError, match="far from all tissue"):
        brain_crop(saved(tmp_path, arrays | {"mask": mask}))


def test_a_splines_undershoot_and_saturated_corners_are_left_alone():
    scan = small_brain()["t1"].astype(np.float32)
    saturated = scan + 50
    saturated[:12, :12] = 2000
    for data in (ndimage.shift(scan, 0.4).round(), saturated):
        assert raised_background(Volume(data, np.eye(4))) is None


def test_a_real_z_scored_brain_gives_its_unscaled_crop():
    case = table(sample_data("brain/idh.csv")).iloc[0]
    arrays = {name: read_volume(sample_data("brain", case[name])).data for name in (*BRAIN, "mask")}
    crop = crop_of_tensors(arrays | {name: z_scored(arrays[name]) for name in BRAIN})
    assert np.abs(crop - crop_of_tensors(arrays)).mean() < 0.01
