import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
from lesionkit.errors import UserError
from lesionkit.imaging.dicom import read_dicom_files
from lesionkit.imaging.loading import read_volume
from pydicom import uid

from tests.dicom import edit, write_enhanced, write_series
from tests.imaging.volumes import AFFINE, DATA, assert_reads_as

SHUFFLED = [4, 0, 6, 2, 5, 1, 3]


@pytest.fixture
def files(tmp_path):
    return write_series(tmp_path / "series", DATA, AFFINE)


def assert_refused_in_both_forms(files, message):
    for read in (
        lambda: read_dicom_files(files, "it"),
        lambda: read_volume(write_enhanced(files[0].parents[1] / "enhanced.dcm", files)),
    ):
        with pytest.raises(UserError, match=message):
            read()


def test_dicom_is_sorted_by_position_whatever_the_folder_holds(tmp_path):
    state = pydicom.dcmread(write_series(tmp_path, DATA, AFFINE, names=list("gcaefbd"), slope=2)[0])
    del state.PixelData
    state.SOPClassUID = pydicom.uid.GrayscaleSoftcopyPresentationStateStorage
    state.save_as(tmp_path / "PS_0001", enforce_file_format=True)
    for stray in ("notes.txt", "Thumbs.db", ".DS_Store", "._a", "README", "DICOMDIR"):
        (tmp_path / stray).write_text("not an image")
    assert_reads_as(tmp_path)


def test_faulty_dicom_is_refused(tmp_path):
    write_series(tmp_path / "gap", DATA, AFFINE)[3].unlink()
    write_series(tmp_path / "two", DATA, AFFINE)
    write_series(tmp_path / "two", DATA, AFFINE, names=list("abcdefg"), description="adc")
    last = write_series(tmp_path / "cut", DATA, AFFINE)[-1]
    last.write_bytes(last.read_bytes()[:-40])
    for file in write_series(tmp_path / "twice", DATA, AFFINE):
        shutil.copy(file, file.with_suffix(".copy"))
    (tmp_path / "empty").mkdir()
    messages = {
        "gap": "gap of 6.0 mm.*others are 3.0 mm apart",
        "two": r"2 series: t2_tse_tra \(7 files.*adc \(7 files",
        "cut": "006.dcm is truncated",
        "twice": r"shape \(9, 8, 7, 2\)",
        "empty": "empty is not NIfTI",
    }
    for name, message in messages.items():
        with pytest.raises(UserError, match=message):
            read_volume(tmp_path / name)


def test_shuffled_frames_with_their_own_slopes_read_alike_in_every_form(tmp_path, files):
    for index, file in enumerate(files):
        edit([file], RescaleSlope=1 + index / 2, RescaleIntercept=-index)
    expected = DATA * (1 + np.arange(7) / 2) - np.arange(7)
    folder = assert_reads_as(files[0].parent, expected)
    shuffled = [files[index] for index in SHUFFLED]
    write_enhanced(tmp_path / "parts/a", shuffled[:3])
    write_enhanced(tmp_path / "parts/b", shuffled[3:])
    packed = pydicom.dcmread(write_enhanced(tmp_path / "one.dcm", shuffled))
    packed.compress(uid.RLELossless)
    packed.save_as(tmp_path / "packed.dcm")
    volumes = [read_volume(tmp_path / name) for name in ("one.dcm", "parts", "packed.dcm")]
    for volume in (*volumes, read_dicom_files(shuffled, "a list")):
        np.testing.assert_array_equal(volume.canonical().data, folder.data)
        np.testing.assert_array_equal(volume.canonical().affine, folder.affine)


def test_missing_frames_and_several_volumes_are_refused(files):
    assert_refused_in_both_forms(files[:3] + files[4:], "a slice missing: there is a gap of 6.0 mm")
    assert_refused_in_both_forms(files * 3, r"several volumes.*\(9, 8, 7, 3\)")
    assert_refused_in_both_forms(files + files[:2], "several volumes")
    assert_refused_in_both_forms(files[:1], "a single slice")


@pytest.mark.parametrize("index", [0, 3, 6])
def test_a_slice_shifted_in_its_plane_is_named(files, index):
    image = pydicom.dcmread(files[index])
    moved = np.array(image.ImagePositionPatient) + 2 * np.array(image.ImageOrientationPatient[:3])
    edit([files[index]], ImagePositionPatient=moved.round(4).tolist())
    assert_refused_in_both_forms(files, rf"(00{index}.dcm|frame {index + 1} of .*) is shifted by 2.0 mm")


def test_spacing_that_drifts_is_refused(tmp_path):
    files = write_series(tmp_path / "series", np.tile(DATA, 4), np.eye(4))
    for file, height in zip(files, np.cumsum([3] * 14 + [3.25] * 14), strict=True):
        edit([file], ImagePositionPatient=[0, 0, height])
    assert_refused_in_both_forms(files, "unevenly spaced")


def test_a_tilted_gantry_is_true_geometry(tmp_path):
    sheared = AFFINE.copy()
    sheared[:3, 2] += AFFINE[:3, 1]
    assert_reads_as(write_series(tmp_path, DATA, sheared)[0].parent, affine=sheared)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"PixelSpacing": None}, "does not state its pixel spacing"),
        ({"PixelSpacing": ""}, "does not state its pixel spacing"),
        ({"PixelSpacing": [0, 0]}, "no usable pixel spacing"),
        ({"ImageOrientationPatient": None}, "does not state its orientation"),
        ({"ImageOrientationPatient": [0] * 6}, "no usable orientation"),
        ({"ImagePositionPatient": None}, "does not state its position"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "MOSAIC"]}, "mosaic"),
        ({"PhotometricInterpretation": "PALETTE COLOR"}, "colour"),
        ({"Rows": 60000, "Columns": 60000}, "over the limit"),
        ({"SOPClassUID": uid.SegmentationStorage}, "DICOM SEG.*as the mask"),
        ({"SOPClassUID": uid.RTStructureSetStorage}, "DICOM RTSTRUCT.*as the mask"),
        ({"SOPClassUID": uid.BasicTextSRStorage}, "no scan: it holds Basic Text SR"),
    ],
)
def test_each_refusal_gives_the_true_reason(files, change, message):
    edit(files, **change)
    with pytest.raises(UserError, match=message):
        read_volume(files[0].parent)


def test_frames_with_no_positions_of_their_own_are_refused(tmp_path, files):
    path = write_enhanced(tmp_path / "one.dcm", files)
    edit([path], PerFrameFunctionalGroupsSequence=None, ImagePositionPatient=[0, 0, 0], SpacingBetweenSlices=3)
    with pytest.raises(UserError, match=r"has 7 frames.*position of 0"):
        read_volume(path)


@pytest.mark.parametrize("stated", [0, -3, 7])
def test_the_positions_give_the_slice_spacing(tmp_path, files, stated):
    edit(files, SpacingBetweenSlices=stated, SliceThickness=stated)
    assert_reads_as(files[0].parent)
    assert_reads_as(write_enhanced(tmp_path / "one.dcm", files))


@pytest.mark.parametrize("implicit", [True, False])
def test_files_with_no_preamble_are_read(files, implicit):
    for file in files:
        pydicom.dcmwrite(
            file.with_suffix(""), pydicom.Dataset(dict(pydicom.dcmread(file))), implicit_vr=implicit, little_endian=True
        )
        file.unlink()
    assert_reads_as(files[0].parent)


def test_unused_bits_are_dropped_and_monochrome1_is_inverted(tmp_path):
    files = write_series(tmp_path, DATA + 2**13, AFFINE)
    edit(files, BitsStored=12, HighBit=11, PixelRepresentation=0, PhotometricInterpretation="MONOCHROME1")
    assert_reads_as(tmp_path, 4095 - DATA)


@pytest.mark.parametrize("form", ["RLE", "jpeg_ls_lossless", "jp2klossless", "bigendian"])
def test_pydicoms_compressed_samples_equal_their_plain_one(tmp_path, form):
    samples = Path(pydicom.__file__).parent / "data/test_files"
    for index in range(2):
        edit([shutil.copy(samples / f"MR_small_{form}.dcm", tmp_path / f"{index}")], ImagePositionPatient=[0, 0, index])
    plain = pydicom.dcmread(samples / "MR_small.dcm").pixel_array
    np.testing.assert_array_equal(read_volume(tmp_path).data.T, [plain] * 2)


def test_jpeg_lossless_is_read(tmp_path, files):
    import itk

    for index, file in enumerate(files):
        io = itk.GDCMImageIO.New()
        io.SetCompressor("JPEG")
        pixels = itk.image_from_array(np.ascontiguousarray(DATA[..., index].T))
        itk.imwrite(pixels, str(tmp_path / "packed.dcm"), compression=True, imageio=io)
        image, packed = pydicom.dcmread(file), pydicom.dcmread(tmp_path / "packed.dcm")
        assert packed.file_meta.TransferSyntaxUID == uid.JPEGLosslessSV1
        image["PixelData"], image.file_meta.TransferSyntaxUID = packed["PixelData"], uid.JPEGLosslessSV1
        image.save_as(file)
    assert_reads_as(files[0].parent)
