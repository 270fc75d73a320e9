import nibabel as nib
import numpy as np
import pytest
import torch
from lesionkit.augmentation.prostate import AugmentProstate, ProstateDraw
from lesionkit.imaging.finishing import KeepMiddled
from lesionkit.imaging.loading import LoadImagesd
from lesionkit.imaging.prostate_crop import CropProstateLesiond
from lesionkit.imaging.resample import resample
from lesionkit.imaging.volume import Grid, Volume
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tests.helpers import positions, save

KEYS = ["t2", "adc"]
CENTER = np.array([11.3, -24.6, 7.9])


def tilted(degrees, spacing, shape):
    axes = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * [-1, -1, 1]
    return Grid.around(np.array([5.0, -20, 5]), axes, spacing, shape)


T2, ADC = tilted([28, 4, -3], (0.5, 0.5, 3), (220, 220, 15)), tilted([17, -5, 6], (2, 2, 3), (60, 64, 17))


def distance(grid):
    return np.linalg.norm(positions(grid.shape, grid.affine) - CENTER, axis=-1)


def cropped(inputs):
    return CropProstateLesiond(KEYS)(LoadImagesd(KEYS)(inputs))


@pytest.fixture
def spheres(tmp_path):
    return {
        name: save(tmp_path / f"{name}.nii", (100 + 900 / (1 + np.exp(distance(grid) - 5))).astype("f4"), grid.affine)
        for name, grid in zip(KEYS, (T2, ADC), strict=True)
    }


@pytest.mark.parametrize("given_as", ["mask", "point_lps", "point_ras"])
def test_a_sphere_is_centred_in_both_sequences(tmp_path, spheres, given_as):
    lesion = {
        "mask": save(tmp_path / "mask.nii", (distance(T2) < 7).astype(np.uint8), T2.affine),
        "point_lps": "-11.3 24.6 7.9",
        "point_ras": "11.3, -24.6, 7.9",
    }
    image = KeepMiddled((128, 128, 12))(cropped(spheres | {given_as: lesion[given_as]}))["image"]
    assert image.shape == (2, 128, 128, 12)
    assert nib.affines.apply_affine(image.affine, [63.5, 63.5, 5.5]) == pytest.approx(CENTER, abs=0.25)
    np.testing.assert_allclose(image.affine[:3, :3], T2.affine[:3, :3] * [-1, -1, 0.5], atol=1e-5)
    for channel in image.numpy():
        offset_mm = (np.array(ndimage.center_of_mass(channel)) - [63.5, 63.5, 5.5]) * [0.5, 0.5, 1.5]
        assert np.abs(offset_mm).max() < 0.25


@pytest.mark.parametrize("source", [T2, ADC], ids=["parallel", "tilted"])
def test_sampling_is_scipys_cubic_spline_clamped_to_the_source(source):
    data = (np.random.default_rng(0).random(source.shape) > 0.5).astype(np.float32)
    target = Grid.around(CENTER, Volume(data, T2.affine).axes, (0.5, 0.5, 1.5), (40, 40, 12))
    indices = np.moveaxis(source.indices(positions(target.shape, target.affine)), -1, 0)
    expected = ndimage.map_coordinates(data, indices, order=3, mode="nearest")
    assert expected.min() < -0.05
    np.testing.assert_allclose(resample(Volume(data, source.affine), target, 3)[0], expected.clip(0, 1), atol=2e-3)


@pytest.mark.parametrize(("unit", "hot"), [(1e-3, 0), (1e-6, 0), (1, 1e7)])
def test_adc_units_and_a_hot_voxel_change_little(tmp_path, spheres, unit, hot):
    adc = nib.load(spheres["adc"]).get_fdata(dtype="f4") * unit
    adc[22, 30, 8] += hot
    case = spheres | {"point_ras": CENTER}
    other = cropped(case | {"adc": save(tmp_path / "other.nii", adc, ADC.affine)})["image"]
    assert (other.float() - cropped(case)["image"].float()).abs().mean() < (2e-3 if hot else 1e-5)


def test_rotation_is_scipys_for_both_sequences_and_brings_in_no_corner():
    torch.manual_seed(0)
    patch, angles = torch.rand(2, 2, 46, 46, 3), torch.tensor([0.785, -1.2])
    draw = ProstateDraw(angles, torch.tensor([[False, False], [True, False]]))
    turned = KeepMiddled((32, 32, 3)).batch(AugmentProstate().apply(patch, draw))
    for index, flips in enumerate([(), (1,)]):
        expected = ndimage.rotate(patch[index], -np.degrees(angles[index].item()), (1, 2), False, order=1, cval=np.nan)
        np.testing.assert_allclose(turned[index], np.flip(expected, flips)[:, 7:39, 7:39], atol=1e-4, equal_nan=False)


def test_a_tilted_cubic_resampling_equals_scipys():
    data, grid = np.random.default_rng(0).random((30, 34, 9), np.float32), (20, 22, 12)
    affine = nib.affines.from_matvec(0.9 * Rotation.from_rotvec([0.1, -0.05, 0.3]).as_matrix(), [4, -1, -1])
    found = resample(Volume(data, np.eye(4)), Grid(affine, grid), order=3)[0]
    expected = ndimage.affine_transform(data, affine, output_shape=grid, order=3, mode="nearest")
    inside = ~np.isnan(found)
    assert 0.5 < inside.mean() < 1
    np.testing.assert_allclose(found[inside], expected[inside].clip(data.min(), data.max()), atol=1e-4)
