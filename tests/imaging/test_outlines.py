"""DICOM SEG and RTSTRUCT, against the arrays and the formulas that they were made from."""

import nibabel as nib
import numpy as np
import pytest
from lesionkit.errors import UserError
from lesionkit.imaging.lesion import locate_lesion
from lesionkit.imaging.loading import LoadImagesd, read_volume
from lesionkit.imaging.outlines.polygons import filled
from lesionkit.imaging.outlines.reading import read_mask
from matplotlib.path import Path as Polygon
from pydicom import dcmread, uid

from tests.dicom import edit, write_series
from tests.helpers import positions, sample_data, save
from tests.imaging.volumes import AFFINE
from tests.outlines import write_rtstruct, write_seg

SHAPE = (45, 39, 16)  # A frame is no whole number of bytes.
VOXELS, POINTS = positions(SHAPE, np.eye(4)), positions(SHAPE, AFFINE)
SCAN = np.random.default_rng(0).integers(100, 500, SHAPE)
CENTER = np.array([20.3, 17.6, 7])


def egg(center=CENTER, radii=(12, 10, 4.5)):
    return np.linalg.norm((VOXELS - center) / radii, axis=-1) < 1


def ring(center, radii, z):
    turn = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    flat = center[:2] + np.column_stack([np.cos(turn), np.sin(turn)]) * radii[:2]
    return nib.affines.apply_affine(AFFINE, np.column_stack([flat, np.full(90, z)]))


def egg_contours(center=CENTER, radii=(12, 10, 4.5), slices=range(16)):
    shares = {z: 1 - ((z - center[2]) / radii[2]) ** 2 for z in slices}
    return [ring(np.array(center), np.array(radii) * share**0.5, z) for z, share in shares.items() if share > 0]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_series(tmp_path_factory.mktemp("t2"), SCAN, AFFINE, study="1.2")


def on_scan(mask, scans, mask_value=None):
    found = read_mask(mask, {key: read_volume(path) for key, path in scans.items()}, mask_value)[0]
    assert not scans or found.data.sum() == found.at(POINTS).sum()
    return found.at(POINTS) > 0


def located(**case):
    return locate_lesion(LoadImagesd([key for key in case if not key.startswith("mask")])(case))


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


SEGS = [
    ("BINARY", {}),
    ("BINARY", {"omit_empty_frames": False}),
    ("FRACTIONAL", {}),
    ("FRACTIONAL", {"max_fractional_value": 100}),
    ("FRACTIONAL", {"transfer_syntax_uid": uid.JPEGLSLossless}),
    ("LABELMAP", {}),
    ("LABELMAP", {"transfer_syntax_uid": uid.RLELossless}),
]


@pytest.mark.parametrize(("kind", "options"), SEGS)
def test_each_segment_of_a_seg_equals_its_array(tmp_path, files, kind, options):
    two_foci = egg((38, 6, 2), (3, 3, 1.5)) | egg((38, 6, 13), (3, 3, 1.5))
    segments = {"Lesion 1": egg(), "Lesion 2": two_foci, "One slice": egg((5, 33, 4), (3, 3, 0.5))}
    stored = {name: 0.3 + 0.3 * data for name, data in segments.items()} if kind == "FRACTIONAL" else segments
    seg = write_seg(tmp_path / "seg", files, stored, kind, **options)
    for scans in ({"t2": files[0].parent}, {"t2": save(tmp_path / "t2.nii", SCAN.astype(np.int16), AFFINE)}, {}):
        for name, data in segments.items():
            assert np.array_equal(on_scan(seg, scans, name), data)


def test_shuffled_frames_a_wrong_spacing_and_deflation_change_nothing(tmp_path, files):
    seg = dcmread(write_seg(tmp_path / "a.dcm", files, {"a": egg()}, "FRACTIONAL"))
    order = np.random.default_rng(1).permutation(seg.NumberOfFrames)
    seg.PixelData = seg.pixel_array[order].tobytes()
    seg.PerFrameFunctionalGroupsSequence = [seg.PerFrameFunctionalGroupsSequence[index] for index in order]
    seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SpacingBetweenSlices = 1
    seg.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    seg.save_as(tmp_path / "a.dcm")
    for scans in ({"t2": files[0].parent}, {}):
        assert np.array_equal(on_scan(tmp_path, scans), egg())


def test_a_fractional_seg_of_0_and_1_is_binary(tmp_path, files):
    seg = write_seg(tmp_path / "a.dcm", files, {"a": egg()}, "FRACTIONAL", max_fractional_value=1)
    edit([seg], MaximumFractionalValue=255)
    assert np.array_equal(on_scan(seg, {}), egg())


def test_a_seg_of_one_slice_is_as_thick_as_the_scans_slices(tmp_path, files):
    data = egg(radii=(6, 6, 0.5))
    lesion = located(t2=files[0].parent, mask=write_seg(tmp_path / "a.dcm", files, {"a": data}))
    assert lesion.volume_ml == pytest.approx(data.sum() * 0.6 * 0.8 * 3 / 1000, rel=1e-3)
    assert lesion.center == pytest.approx(POINTS[data].mean(axis=0), abs=1e-2)


@pytest.fixture(params=["SEG", "RTSTRUCT"])
def outline(request):
    if request.param == "SEG":
        return lambda path, files: write_seg(path, files, {"GTV": egg()})
    return lambda path, files: write_rtstruct(path, files[0], {"GTV": egg_contours()})


def test_an_outline_says_which_sequence_it_was_drawn_on(tmp_path, files, outline):
    other = write_series(tmp_path / "t1", SCAN, AFFINE, study="1.2")
    scans = {"t1": tmp_path / "t1", "t2": files[0].parent}
    mask = outline(tmp_path / "a.dcm", files)
    assert located(**scans, mask=mask).reference == "t2"
    edit(other, FrameOfReferenceUID="1.3")
    assert located(**scans, mask=mask).reference == "t2"
    with pytest.raises(UserError, match=r"another frame of reference \(1.2\) than the scans \(1.3\)"):
        located(t1=tmp_path / "t1", mask=mask)
    edit([mask], StudyInstanceUID="1.4")
    with pytest.raises(UserError, match=r"another study \(1.4\)"):
        located(**scans, mask=mask)


def test_a_plain_mask_says_so_by_its_grid_or_its_lattice(tmp_path):
    def moved(voxels):
        return AFFINE @ nib.affines.from_matvec(np.eye(3), [voxels, 0, 0])

    scans = {
        key: save(tmp_path / f"{key}.nii", SCAN.astype(np.int16), moved(by))
        for key, by in zip("abc", (0.5, 2, 0), strict=True)
    }
    for by, expected in ((0, "c"), (5, "b"), (0.25, None)):
        assert located(**scans, mask=save(tmp_path / "m.nii", egg().astype(np.uint8), moved(by))).reference == expected


def test_a_damaged_or_doubled_outline_is_refused(tmp_path, files, outline):
    outline(tmp_path / "a.dcm", files)
    whole = (tmp_path / "a.dcm").read_bytes()
    for share in (0.1, 0.5, 0.9):
        (tmp_path / "b.dcm").write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(UserError):
            located(t2=files[0].parent, mask=tmp_path / "b.dcm")
    with pytest.raises(UserError, match=r"several outlines: a\.dcm, b\.dcm"):
        located(t2=files[0].parent, mask=tmp_path)


@pytest.mark.parametrize("kind", ["CLOSED_PLANAR", "CLOSEDPLANAR_XOR"])
def test_contours_with_holes_islands_and_neighbours_fill_an_oblique_scan(tmp_path, files, kind):
    shapes = [(CENTER, (12, 10, 4.5)), (CENTER, (8, 6, 2.5)), (CENTER, (3, 3, 1.5)), ((39.2, 6.4, 7), (4, 4, 2.5))]
    contours = [contour for shape in shapes[::-1] for contour in egg_contours(*shape)]
    expected = np.logical_xor.reduce([egg(*shape) for shape in shapes])
    rtstruct = write_rtstruct(tmp_path / "a.dcm", files[0], {"BODY": egg_contours(), "GTV": contours}, kind)
    turned = nib.Nifti1Image(SCAN.astype(np.int16), AFFINE).as_reoriented([[2, 1], [0, -1], [1, 1]])
    for scan in (files[0].parent, save(tmp_path / "t2.nii", turned.get_fdata(), turned.affine)):
        found = on_scan(rtstruct, {"t2": scan}, "gtv")
        assert found[expected].all()
        assert dice(found, expected) > 0.99  # Centres on a contour count as inside.


def test_contours_on_none_of_the_scans_slices_keep_their_volume(tmp_path, files):
    rtstruct = write_rtstruct(tmp_path / "a.dcm", files[0], {"GTV": egg_contours()})
    lesion = located(t2=save(tmp_path / "t2.nii", SCAN.astype(np.int16), np.diag([3, 3, 9, 1])), mask=rtstruct)
    assert lesion.volume_ml == pytest.approx(4 / 3 * np.pi * 7.2 * 8 * 13.5 / 1000, rel=0.02)
    assert lesion.center == pytest.approx(nib.affines.apply_affine(AFFINE, CENTER), abs=0.1)
    assert (lesion.reference, lesion.mask.notes) == (None, ())


@pytest.mark.parametrize("slices", [(3, 5, 7, 9, 11), (3, 4, 7, 10, 11), (3, 4, 5, 6, 8, 9, 10, 11)])
def test_skipped_slices_are_interpolated_with_a_note(tmp_path, files, slices):
    rtstruct = write_rtstruct(tmp_path / "a.dcm", files[0], {"GTV": egg_contours(slices=slices)})
    lesion = located(t2=files[0].parent, mask=rtstruct)
    assert dice(lesion.mask.at(POINTS) > 0, egg()) > 0.95
    assert f"no contour on {9 - len(slices)} slice(s)" in lesion.mask.notes[0]


def test_two_foci_above_each_other_are_not_joined(tmp_path, files):
    foci = [((20.3, 17.6, z), (7, 7, 2.5)) for z in (3, 9)]
    contours = [contour for focus in foci for contour in egg_contours(*focus)]
    found = on_scan(write_rtstruct(tmp_path / "a.dcm", files[0], {"GTV": contours}), {"t2": files[0].parent})
    assert not found[..., 6].any()
    assert dice(found, egg(*foci[0]) | egg(*foci[1])) > 0.99


def test_polygons_are_filled_as_matplotlib_fills_them():
    rng, pixels = np.random.default_rng(0), np.argwhere(np.ones((60, 60)))
    for _ in range(20):
        turn = np.sort(rng.uniform(0, 2 * np.pi, 12))
        star = 30 + np.column_stack([np.cos(turn), np.sin(turn)]) * rng.uniform(5, 28, (12, 1))
        expected, found = Polygon(star).contains_points(pixels).reshape(60, 60), filled([star, star], (60, 60))
        assert found[expected].all()
        assert (found & ~expected).sum() <= 12  # Centres on the contour.


def test_a_contour_through_pixel_centres_has_them_and_overlaps_add_up():
    square, expected = np.array([[2.0, 2], [2, 8], [8, 8], [8, 2]]), np.zeros((14, 14), bool)
    expected[2:9, 2:9] = expected[5:12, 5:12] = True
    assert np.array_equal(filled([square, square + 3], (14, 14)), expected)


def test_dcmqis_seg_equals_its_reference():
    reference = read_volume(sample_data("formats/dcmqi/liver_seg.nrrd"))
    mask = read_mask(sample_data("formats/dcmqi/liver.dcm"), {})[0]
    assert np.array_equal(mask.at(positions(reference.data.shape, reference.affine)), reference.data > 0)
    assert mask.data.sum() == np.count_nonzero(reference.data)


def test_rt_utils_contours_are_filled_on_their_scan():
    folder = sample_data("formats/rt-utils")
    scan = read_volume(folder)
    mask = read_mask(folder / "rt.dcm", {"ct": scan})[0]
    points = positions(scan.data.shape, scan.affine)[:, :, 0].reshape(-1, 3)
    contours = dcmread(folder / "rt.dcm").ROIContourSequence[0].ContourSequence
    inside = [Polygon(-np.reshape(one.ContourData, (-1, 3))[:, :2]).contains_points(points[:, :2]) for one in contours]
    assert mask.grid.on_lattice_of(scan.grid)
    assert dice(mask.at(points) > 0, np.logical_xor(*inside)) > 0.99
