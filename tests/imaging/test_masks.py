import nibabel as nib
import numpy as np
import pytest
from lesionkit.errors import UserError
from lesionkit.imaging.lesion import locate_lesion
from lesionkit.imaging.loading import as_tensor, read_volume
from lesionkit.imaging.masks import label_map, lesion_voxels
from lesionkit.imaging.points import given_point
from lesionkit.imaging.volume import Volume
from scipy import ndimage

from tests.helpers import brain_crop, positions, sample_data, save, saved, small_brain

CENTER = np.array([24.0, 22, 26])
DISTANCE = np.linalg.norm(positions((50, 48, 52), np.eye(4)) - CENTER, axis=-1)
BALL = (DISTANCE < 13.5).astype(np.float32)
LABELS = np.select([DISTANCE < 5, DISTANCE < 9, DISTANCE < 13.5], [1, 4, 2]).astype(np.float32)
OUTER_ONE = np.select([DISTANCE < 5, DISTANCE < 9, DISTANCE < 13.5], [2, 4, 1]).astype(np.float32)
NOISE = np.random.default_rng(0).random(BALL.shape, np.float32)
BLURRED = ndimage.gaussian_filter(BALL, 1.5)


def located(data, affine=None, **more):
    scan = as_tensor(Volume(NOISE, np.eye(4)))
    mask = as_tensor(Volume(np.ascontiguousarray(data), np.eye(4) if affine is None else affine, "it"))
    return locate_lesion({"t2": scan, "mask": mask, **more})


def splined(data):
    return ndimage.shift(data, [0.3, -0.2, 0.1])


SOFT = {
    "probabilities": BLURRED,
    "over a noisy background": 0.85 * BLURRED + 0.1 * NOISE,
    "with NaN round them": np.where(DISTANCE < 20, BLURRED, np.nan),
    "bytes": (BLURRED * 255).astype(np.uint8),
    "per cent": BLURRED * 100,
    "spline": splined(BALL),
    "spline of 255": splined(BALL * 255),
    "spline of labels": splined(LABELS),
    "spline of labels with 1 outside": splined(OUTER_ONE),
    "spline of one label": splined(BALL * 4),
}


@pytest.mark.parametrize("form", SOFT)
def test_a_soft_mask_is_thresholded_with_a_note(form):
    lesion = located(SOFT[form])
    assert lesion.extent(np.eye(3)) == pytest.approx(27, abs=1)
    assert lesion.volume_ml == pytest.approx(BALL.sum() / 1000, rel=0.06)
    assert lesion.center == pytest.approx(CENTER, abs=0.5)
    assert "thresholded" in lesion.mask.notes[0]


HARD = {
    "minus one outside": np.where(DISTANCE > 20, -1, BALL).astype(np.int16),
    "minus 1024": np.where(BALL, LABELS, -1024),
    "NaN outside": np.where(BALL, LABELS, np.nan),
    "a slope": LABELS * 0.996 + 0.004,
    "255": (BALL * 255).astype(np.uint8),
    "large labels": (OUTER_ONE * 60).astype(np.uint8),
    "labels scaled to 1": OUTER_ONE / 4,
    "booleans": BALL > 0,
}


@pytest.mark.parametrize("form", HARD)
def test_a_label_map_is_taken_whole(form):
    lesion = located(HARD[form])
    assert (lesion.mask.data.sum(), lesion.mask.notes) == (BALL.sum(), ())
    assert lesion.center == pytest.approx(CENTER)


def test_a_mask_cut_to_its_box_is_sound():
    affine = nib.affines.from_matvec(np.eye(3), CENTER - 13)
    for data in (BALL[11:38, 9:36, 13:40], np.ones((27, 27, 27), np.uint8)):
        assert located(data, affine).center == pytest.approx(CENTER)


@pytest.mark.parametrize("data", [BALL + 1, 1 - BALL, 255 - 255 * BALL, 1 - BLURRED, BALL * 0 + 1, DISTANCE < 28])
def test_a_mask_that_fills_its_image_is_refused(data):
    with pytest.raises(UserError, match="not a mask of a lesion"):
        located(data)


def test_mask_value_finds_a_lesion_on_any_background():
    for data, value in ((BALL + 1, 2), (1 - BALL, 0), (-BALL, "-1"), (BLURRED, "1")):
        assert located(data, mask_value=value).extent(np.eye(3)) == 27


def scaled_forms(scan):
    tissue = scan[scan > 0]
    z_scored = np.where(scan > 0, (scan - tissue.mean()) / tissue.std(), 0)
    return [scan, scan / scan.max(), (scan / scan.max() * 255).astype(np.uint8), z_scored, scan * 1e-6]


def test_a_scan_in_any_scale_is_no_mask():
    for data in scaled_forms(small_brain()["t1"]):
        with pytest.raises(UserError, match="is not a mask"):
            located(data)


def test_real_scans_are_no_masks_and_real_resampled_masks_are():
    for key in ("flair", "t1", "t1c"):
        scan = read_volume(sample_data("tcga_lgg/TCGA-CS-4941", f"{key}.nii.gz"))
        for data in scaled_forms(scan.data):
            with pytest.raises(UserError, match="is not a mask"):
                lesion_voxels(Volume(data, scan.affine))
    mask = lesion_voxels(read_volume(next(sample_data("brain/Brats18_TCIA01_425_1").glob("*seg*"))))
    resampled = lesion_voxels(Volume(splined(np.pad(mask.data, 8).astype(np.float32)), mask.affine))
    assert resampled.data.sum() == pytest.approx(mask.data.sum(), rel=0.03)


def test_a_mask_of_the_whole_brain_is_refused(tmp_path):
    arrays = small_brain()
    case = saved(tmp_path, arrays | {"mask": (arrays["t1"] > 0).astype(np.uint8)}, np.diag([2, 2, 2, 1]))
    with pytest.raises(UserError, match="marks a whole organ"):
        brain_crop(case)


@pytest.mark.parametrize(
    ("given", "labels"),
    [(form, [1, 2]) for form in ("1,2", "1 2", "[1,2]", "(1, 2)", "1;2", "1.0, 2.0", [1, 2], ("1", "2"), "1,2,3")]
    + [(form, [2]) for form in ("2", "2.0", "2,0", " 2 ", 2, 2.0, "2E+00", np.uint8(2))],
)
def test_mask_value_in_any_form_finds_labels_stored_with_a_slope(tmp_path, given, labels):
    image = nib.Nifti1Image(LABELS, np.eye(4), dtype=np.uint8)
    nib.save(image, tmp_path / "mask.nii")
    mask = read_volume(tmp_path / "mask.nii")
    assert not np.isin(2, mask.data)
    assert lesion_voxels(mask, given).data.sum() == np.isin(LABELS, labels).sum()
    assert np.unique(label_map(mask).data).tolist() == [0, 1, 2, 4]


@pytest.mark.parametrize(
    ("data", "given", "message"),
    [
        (LABELS, "1.2", r"no voxel of value 1.2 \(its labels: 1, 2, 4\)"),
        (LABELS, "0,5", "must be a number"),
        (LABELS, "core", "must be a number"),
        (SOFT["spline of labels"], "2", "nearest neighbour"),
        (BALL * np.nan, None, "is empty"),
        (-BALL, None, "is empty"),
    ],
)
def test_a_selection_that_cannot_be_made_is_refused(data, given, message):
    with pytest.raises(UserError, match=message):
        located(data, mask_value=given)


@pytest.mark.parametrize(("side", "noted"), [(6, True), (5, True), (3, False)])
def test_a_second_large_focus_is_noted_unless_a_point_chooses(tmp_path, side, noted):
    mask = np.zeros_like(small_brain()["mask"])
    mask[22:28, 20:26, 14:20] = mask[10 : 10 + side, 20 : 20 + side, 14 : 14 + side] = 1
    case = saved(tmp_path, small_brain()) | {"mask": save(tmp_path / "two.nii", mask)}
    assert ["2 large foci" in note for note in brain_crop(case)[1]["notes"]] == [True] * noted
    assert brain_crop(case | {"point_ras": "24 22 16"})[1]["notes"] == []


@pytest.mark.parametrize(
    "typed",
    [
        *("25 ,31 ,-38", "25 , 31 , -38", "25,31,-38", "25, 31,-38", "25\t31\n-38", "25;31;-38;", "25 31, -38"),
        *("[25. 31. -38.]", "(25, 31, −38) mm", "25mm 31mm –38mm", "25\\31\\-38", "25/31/-38", "25 x 31 x -38"),
        *("x=25, y=31, z=-38", "25,0 31,0 -38,0", "25,0, 31,0, -38,0", "25,0; 31; -38", "2.5E+01 +31 -38"),
        *("(np.float64(25.0), np.float64(31.0), np.float64(-38.0))", "25\u00a031\u00a0-38", [25, 31, -38]),
    ],
)
def test_a_point_may_be_typed_in_many_ways(typed):
    assert given_point({"point_ras": typed}).tolist() == [25, 31, -38]


@pytest.mark.parametrize(
    "typed", ["25,31 38", "25,5,31,38", "25,5, 31, 38", "25,5 31.2 38", "25 31", "25 31 38 1", "L25 P31 S38", "1_0 2 3"]
)
def test_an_ambiguous_point_is_refused(typed):
    with pytest.raises(UserError, match="three numbers"):
        given_point({"point_ras": typed})
