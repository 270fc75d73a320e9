import numpy as np
import pytest
import torch
from lesionkit.errors import UserError
from lesionkit.imaging.features.crop import CropForFeaturesd
from lesionkit.imaging.features.measurements import measure_lesion, measurement_names
from lesionkit.imaging.lesion import Lesion
from lesionkit.imaging.masks import bounded
from lesionkit.imaging.volume import Volume
from lesionkit.networks.feature_input import measurements_in, pictures_in
from nibabel import orientations
from scipy import ndimage

from tests.helpers import positions

CENTER = np.array([31.0, 33.0, 30.0])


def phantom(radius=10.0, spacing=(1, 1, 1), field=64, center=CENTER, noise=0.0):
    """Tissue of 100 with a strip of air. The ball is 200 in `bright` and 50 in `dark`."""
    affine = np.diag([*spacing, 1.0])
    shape = tuple(int(field / step) for step in spacing)
    ball = np.linalg.norm(positions(shape, affine) - center, axis=-1) <= radius
    volumes = {}
    for name, value in (("bright", 200), ("dark", 50)):
        data = np.where(ball, value, 100) + noise * ndimage.gaussian_filter(
            np.random.default_rng(value).normal(size=shape), 1
        )
        data[:, :3] = 0
        volumes[name] = Volume(data.astype(np.float32), affine)
    return volumes, Lesion(center, bounded(Volume(ball, affine)))


def measured(volumes, lesion):
    return dict(zip(measurement_names(list(volumes)), measure_lesion(volumes, lesion), strict=True))


def cropped(volumes, lesion):
    """The pictures, the lesion's, the measurements, and the grid."""
    crop, there = CropForFeaturesd([*volumes], bool(lesion.mask)), {name: one for name, one in volumes.items() if one}
    grid = crop.place(there, lesion, 0).grid
    image = crop.output(torch.zeros(len(volumes), *grid.shape), grid, there, lesion).as_tensor()[None]
    count = len(measurement_names([*volumes]))
    return *(one[0].numpy() for one in (*pictures_in(image), measurements_in(image, count))), grid


def restored(volume):
    turn = np.array([[2, -1], [0, 1], [1, -1]])
    affine = volume.affine @ orientations.inv_ornt_aff(turn, volume.data.shape)
    return Volume(orientations.apply_orientation(volume.data, turn), affine)


@pytest.mark.parametrize(
    ("radius", "spacing", "field"), [(2.5, (0.5, 0.5, 1), 64), (10, (1, 1, 5), 64), (75, (2, 2, 2), 200)]
)
def test_a_ball_gives_its_known_contrast_and_volume(radius, spacing, field):
    found = measured(*phantom(radius, spacing, field, np.full(3, 10 * round(field / 20.0))))
    assert found["bright: 50th percentile, against its surroundings"] == pytest.approx(2)
    assert found["dark: centre, against its surroundings"] == pytest.approx(0.5)
    assert found["dark and bright: 50th percentile of their difference"] == pytest.approx(-1.5)
    assert np.exp(found["shape: volume"]) == pytest.approx(4 / 3 * np.pi * radius**3 / 1000, rel=0.15)
    assert np.isfinite(list(found.values())).all()


def test_edge_strength_is_the_slope_of_a_ramp():
    volumes, lesion = phantom()
    ramp = volumes["bright"].data + 3 * (positions((64,) * 3, np.eye(4))[..., 0] - 31) * (volumes["bright"].data > 150)
    found = measured({"ramp": Volume(ramp, np.eye(4))}, lesion)
    assert np.exp(found["ramp: edge strength in the core"]) == pytest.approx(0.03, rel=0.05)


@pytest.mark.parametrize("as_point", [False, True])
def test_storage_orientation_and_units_change_nothing(as_point):
    volumes, lesion = phantom(spacing=(0.8, 0.8, 3), noise=60)
    other = {name: restored(Volume(one.data * 0.013 - 7, one.affine)) for name, one in volumes.items()}
    first, second = [Lesion(CENTER)] * 2 if as_point else (lesion, Lesion(CENTER, restored(lesion.mask)))
    np.testing.assert_allclose(measure_lesion(other, second), measure_lesion(volumes, first), atol=1e-3)
    np.testing.assert_allclose(cropped(other, second)[0], cropped(volumes, first)[0], atol=1e-3)


def test_a_sequence_on_another_grid_is_read_at_the_same_place():
    volumes, lesion = phantom()
    found = measured(volumes | {"dark": phantom(spacing=(2, 2, 3))[0]["dark"]}, lesion)
    assert found["dark: centre, against its surroundings"] == pytest.approx(0.5)


@pytest.mark.parametrize("missing", ["bright", "dark"])
def test_only_what_does_not_apply_is_nan(missing):
    volumes, _ = phantom(noise=60)
    whole, found = measured(volumes, Lesion(CENTER)), measured(volumes | {missing: None}, Lesion(CENTER))
    for name, value in found.items():
        subject = name.partition(":")[0]
        assert np.isnan(value) if subject == "shape" or missing in subject else value == whole[name]


def test_no_sequence_at_all_is_refused():
    with pytest.raises(UserError, match="t2, adc are all missing"):
        measure_lesion({"t2": None, "adc": None}, Lesion(CENTER))


def test_beyond_the_scan_is_not_taken_for_dark_tissue():
    found = measured(*phantom(center=np.array([0.0, 33.0, 63.0])))
    assert found["bright: 50th percentile, against its surroundings"] == pytest.approx(2)
    assert found["bright: tissue just outside, against the surroundings"] == pytest.approx(1, abs=0.05)


def test_a_mask_that_falls_between_the_slices_still_has_a_place():
    volumes, _ = phantom(radius=4, spacing=(1, 1, 6))
    affine = np.diag([0.3, 0.3, 0.3, 1])
    affine[:3, 3] = CENTER + 2
    lesion = Lesion(CENTER + 2, Volume(np.ones((1, 1, 1), bool), affine))
    assert measured(volumes, lesion)["bright: centre, against its surroundings"] == pytest.approx(2)
    assert cropped(volumes, lesion)[1].any()


def test_each_slice_lies_where_its_grid_says():
    volumes, lesion = phantom(spacing=(1, 1, 3))
    volumes["bright"].data[36:, 38:] = 150
    volumes["absent"] = None
    pictures, inside, measurements, grid = cropped(volumes, lesion)
    assert not pictures[2].any()
    np.testing.assert_allclose(measurements, measure_lesion(volumes, lesion), atol=1e-6)
    points = positions(grid.shape, grid.affine).transpose(2, 1, 0, 3)[:, ::-1, ::-1]
    expected = ndimage.map_coordinates(volumes["bright"].data, np.moveaxis(points / (1, 1, 3), -1, 0), order=1)
    np.testing.assert_allclose(pictures[0], expected / 250, atol=1e-3)
    assert pictures[0, 1, 0, 0] == pytest.approx(0.6, abs=1e-3)  # The patient's right front is at the top left.
    assert np.mean(inside != (np.linalg.norm(points - CENTER, axis=-1) <= 10)) < 0.02
