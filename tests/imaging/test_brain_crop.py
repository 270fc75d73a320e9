from functools import cache
from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lesionkit.errors import UserError
from lesionkit.imaging.brain_crop import CropBrainLesiond
from lesionkit.imaging.intensity import low_percentile
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tests.helpers import BRAIN, brain_crop, positions, sample_data, save, saved, small_brain
from tests.imaging.volumes import crop_of_tensors

ORIENTATIONS = [np.column_stack(pair) for pair in product(permutations(range(3)), product((1, -1), repeat=3))]


def stored_as(image, target, orientation):
    nib.save(image.as_reoriented(orientation), target)
    return str(target)


@pytest.fixture
def case(tmp_path):
    return saved(tmp_path, small_brain())


def test_the_crop_is_the_scans_own_voxels_round_the_centre_of_mass(case):
    arrays = small_brain()
    crop, facts = brain_crop(case)
    center = np.array(ndimage.center_of_mass(arrays["mask"]))
    assert facts["center"] == pytest.approx(center)
    assert (facts["crop_size"], facts["notes"]) == (24, [])
    cube = tuple(slice(start, start + 24) for start in np.rint(center - 11.5).astype(int))
    for channel, name in zip(crop, BRAIN, strict=True):
        low, high = np.percentile(arrays[name][cube], [0.1, 99.9])
        np.testing.assert_allclose(channel, np.clip((arrays[name][cube] - low) / (high - low), 0, 1), atol=5e-4)


@pytest.mark.parametrize(("extent", "size"), [(66.9, 64), (67, 80), (87, 80), (87.1, 96), (140, 96)])
def test_size_bins(extent, size):
    assert CropBrainLesiond(BRAIN).size_for(extent) == size


@pytest.mark.parametrize("center", [(21.3, 20.6, 17.2), (20, 20.5, 17)], ids=["any centre", "a tie in rounding"])
def test_all_48_storage_orientations_give_the_same_crop(tmp_path, center):
    arrays = small_brain(center=center)
    expected, facts = brain_crop(saved(tmp_path, arrays))
    images = {name: nib.Nifti1Image(data, np.eye(4)) for name, data in arrays.items()}
    for number in range(48):
        # Each file is stored in an orientation of its own.
        turned = {
            name: stored_as(image, tmp_path / f"{name}.nii", ORIENTATIONS[(number + 7 * index) % 48])
            for index, (name, image) in enumerate(images.items())
        }
        crop, found = brain_crop(turned)
        np.testing.assert_array_equal(crop, expected)
        assert (found["scan"], found["notes"]) == (facts["scan"], [])


@cache
def plain_brain(seed):
    arrays = small_brain(seed)
    return arrays, crop_of_tensors(arrays, sizes=[24], thresholds=[])


@given(gain=st.sampled_from([1e-6, 1e-3, 0.37, 41.0]), offset=st.floats(-2, 2), seed=st.integers(0, 9))
def test_the_intensity_scale_does_not_matter(gain, offset, seed):
    arrays, expected = plain_brain(seed)
    rescaled = arrays | {name: ((arrays[name] + 500 * offset) * gain).astype(np.float32) for name in BRAIN}
    np.testing.assert_allclose(crop_of_tensors(rescaled, sizes=[24], thresholds=[]), expected, atol=1e-3)


@given(st.integers(1, 30_000), st.sampled_from([0, 0.1, 2, 50]), st.sampled_from([2, 50, 10**6]), st.integers(0, 99))
def test_the_quick_percentile_equals_numpys(count, percent, levels, seed):
    values = np.random.default_rng(seed).integers(levels, size=count).astype(np.float32)
    assert low_percentile(values, percent) == pytest.approx(np.percentile(values.astype(float), percent))


def test_mask_labels_islands_floats_and_resolution_do_not_matter(tmp_path, case):
    expected, _ = brain_crop(case)
    mask = small_brain()["mask"]
    labelled = mask * np.random.default_rng(0).choice([1, 2, 4], mask.shape).astype(np.uint8)
    labelled[2:4, 2:4, 2:4] = 3
    finer = np.diag([0.5, 0.5, 0.5, 1])
    finer[:3, 3] = -0.25
    forms = [
        (labelled, None),
        (mask.astype(np.float32), np.eye(4) + 1e-7 * np.eye(4, k=3)),
        (np.kron(mask, np.ones((2, 2, 2), np.uint8)), finer),
    ]
    for data, affine in forms:
        crop, facts = brain_crop(case | {"mask": save(tmp_path / "other.nii", data, affine)})
        np.testing.assert_array_equal(crop, expected)
        assert facts["notes"] == []


def test_a_point_or_mask_value_picks_a_component(tmp_path, case):
    mask = small_brain()["mask"]
    mask[9:12, 30:33, 16:19] = 2
    case["mask"] = save(tmp_path / "two.nii", mask)
    for pick in ({"mask_value": "2"}, {"point_ras": "10 31 18"}, {"point_lps": "(-10,5; -31,0; 18)"}):
        assert brain_crop(case | pick)[1]["center"] == pytest.approx([10, 31, 17])


def test_a_sequence_on_a_tilted_coarser_grid_is_centred_too(tmp_path, case):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xz", [33, 12], degrees=True).as_matrix() * [1.2, 1.2, 2]
    affine[:3, 3] = np.array([21, 20, 17]) - affine[:3, :3] @ [20, 20, 12]
    center = brain_crop(case)[1]["center"]
    blob = np.exp(-np.sum((positions((40, 40, 24), affine) - center) ** 2, axis=-1) / 18).astype(np.float32)
    crop, facts = brain_crop(case | {"t1": save(tmp_path / "tilted.nii", blob, affine)})
    found = nib.affines.apply_affine(facts["affine"], ndimage.center_of_mass(crop[2]))
    assert found == pytest.approx(center, abs=0.1)


def test_a_wide_tumour_at_the_edge_is_padded_centred_and_noted(tmp_path):
    arrays = small_brain(center=(4, 23, 18), radius=18)
    crop, facts = brain_crop(saved(tmp_path, arrays))
    middle = nib.affines.apply_affine(facts["affine"], [15.5] * 3)
    assert middle == pytest.approx(ndimage.center_of_mass(arrays["mask"]), abs=0.501)
    assert not crop[:, : -round(facts["affine"][0][3])].any()
    assert "wider than the largest crop" in facts["notes"][0]


def test_nans_and_a_hot_voxel_change_little_and_nans_are_counted(tmp_path, case):
    spoilt = small_brain()["t2"].astype(np.float32)
    spoilt[20, 20, 15:18], spoilt[25, 25, 20] = np.nan, 1e7
    crop, facts = brain_crop(case | {"t2": save(tmp_path / "spoilt.nii", spoilt)})
    assert np.abs(crop - brain_crop(case)[0]).mean() < 0.003
    assert "t2 has 3 NaN" in facts["notes"][0]


def test_bad_cases_are_named(tmp_path, case):
    arrays, far, corner = small_brain(), np.eye(4), np.zeros((90, 46, 36), np.uint8)
    far[0, 3], corner[80:83, 20:23, 15:18] = 300, 1
    wide = {
        name: save(tmp_path / f"wide_{name}.nii", np.pad(arrays[name], [(0, 50), (0, 0), (0, 0)])) for name in BRAIN
    }
    mistakes = {
        "empty.nii is empty": {"mask": save(tmp_path / "empty.nii", arrays["mask"] * 0)},
        r"RAS \(321, 21, 17\) is outside flair.*RAS \(20, 22, 18\)": {
            "mask": save(tmp_path / "far.nii", arrays["mask"], far)
        },
        "far from all tissue": wide | {"mask": save(tmp_path / "corner.nii", corner)},
        "t1 .* blank or constant": {"t1": save(tmp_path / "flat.nii", arrays["t1"] * 0 + 5)},
        "t1 and t1c are the same image": {"t1c": case["t1"]},
        "t2: .*gone.nii.gz does not exist": {"t2": str(tmp_path / "gone.nii.gz")},
        r"t1c are missing": {"t1c": None},
        "three numbers": {"point_ras": "20 20"},
        r"point at RAS \(2, 2, 2\) is 2\d mm from the mask": {"point_ras": "2 2 2"},
    }
    for message, change in mistakes.items():
        with pytest.raises(UserError, match=message):
            brain_crop(case | change)


def test_a_real_scan_stored_in_another_orientation_gives_the_same_crop(tmp_path):
    folder = sample_data("brain", "Brats18_TCIA02_370_1")
    endings = zip([*BRAIN, "mask"], ["flair", "t2", "t1", "t1ce", "seg"], strict=True)
    case = {name: str(folder / f"{folder.name}_{ending}.nii.gz") for name, ending in endings}
    turned = {
        name: stored_as(nib.load(path), tmp_path / f"{name}.nii", ORIENTATIONS[29]) for name, path in case.items()
    }
    full = {"sizes": (64, 80, 96), "thresholds": (67, 87)}
    np.testing.assert_array_equal(brain_crop(turned, **full)[0], brain_crop(case, **full)[0])
