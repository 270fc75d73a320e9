import gzip

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lesionkit.errors import UserError
from lesionkit.imaging.lesion import locate_lesion
from lesionkit.imaging.loading import LoadImagesd, read_volume

from tests.dicom import write_series
from tests.helpers import brain_crop, sample_data, save, saved, small_brain, table
from tests.imaging.volumes import AFFINE, DATA, assert_reads_as, write_with_itk


@settings(max_examples=8)
@given(st.permutations([".nii", ".mha", ".nrrd", ".mhd", "dicom"]), st.integers(0, 99))
def test_the_file_format_does_not_change_the_crop(tmp_path_factory, formats, seed):
    folder, arrays = tmp_path_factory.mktemp("formats"), small_brain(seed)
    affine = nib.affines.from_matvec(np.diag([-1.0, -1, 1]), [20, 31, -8])
    converted = {}
    for (name, data), kind in zip(arrays.items(), formats, strict=True):
        if kind == "dicom":
            converted[name] = str(write_series(folder / name, data, affine)[0].parent)
        else:
            converted[name] = (save if kind == ".nii" else write_with_itk)(folder / f"{name}{kind}", data, affine)
    (crop, facts), (expected, known) = brain_crop(converted), brain_crop(saved(folder, arrays, affine))
    np.testing.assert_array_equal(crop, expected)
    assert facts == known


def test_odd_but_ordinary_nifti_loads(tmp_path):
    sheared = AFFINE.copy()
    sheared[0, 2] += 0.05
    scaled = nib.Nifti1Image(DATA // 2 - 5, AFFINE)
    scaled.header.set_slope_inter(2, 10)
    in_metres = nib.Nifti1Image(DATA, np.diag([1e-3] * 3 + [1]) @ AFFINE)
    in_metres.header.set_xyzt_units("meter")
    forms = [
        nib.Nifti1Image(DATA, AFFINE, nib.Nifti1Header(endianness=">")),
        nib.Nifti2Image(DATA, AFFINE),
        nib.Nifti1Image(DATA[..., None], AFFINE),
        scaled,
        in_metres,
    ]
    for image in forms:
        nib.save(image, tmp_path / "scan.nii.gz")
        assert assert_reads_as(tmp_path / "scan.nii.gz").notes == ()
    assert_reads_as(save(tmp_path / "sheared.nii", DATA, sheared), affine=sheared)


def test_the_sform_wins_over_a_distant_qform_with_a_warning(tmp_path):
    image = nib.Nifti1Image(DATA, AFFINE)
    image.set_qform(AFFINE + 20 * np.eye(4, k=3), code=1, update_affine=False)
    nib.save(image, tmp_path / "two.nii")
    assert "two.nii are 20 mm apart" in assert_reads_as(tmp_path / "two.nii").notes[0]


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mha", "a.nrrd"])
def test_truncated_wrong_and_4d_files_are_refused_by_name(tmp_path, name):
    path = tmp_path / name
    (save if ".nii" in name else write_with_itk)(path, DATA, AFFINE)
    for content in (path.read_bytes()[:-30], b"<html>Please log in</html>" * 40, b""):
        path.write_bytes(content)
        with pytest.raises(UserError, match=name):
            read_volume(path)
    with pytest.raises(UserError, match=r"shape \(9, 8, 7, 3\)"):
        read_volume(save(tmp_path / "series.nii", np.stack([DATA] * 3, axis=-1)))


def test_a_huge_header_is_refused_before_its_voxels_are_read(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "huge.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(400)))
    (tmp_path / "huge.mha").write_text(
        "ObjectType = Image\nNDims = 3\nDimSize = 2000 2000 2000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    for name in ("huge.nii.gz", "huge.mha"):
        with pytest.raises(UserError, match=r"over the limit of 2\^30"):
            read_volume(tmp_path / name)


@pytest.mark.parametrize("scanner", ["siemens", "philips_enhanced"])
def test_real_dicom_equals_its_reference_nifti(scanner):
    folder = sample_data("formats/dicom2nifti", scanner, "anatomical")
    reference = nib.load(folder / "001_ground_truth.nii.gz")
    assert_reads_as(folder / "001", reference.get_fdata().squeeze(), reference.affine)


def test_real_nifti_equals_nibabel_or_is_refused_as_4d():
    for path in sample_data("formats/nibabel").iterdir():
        image = nib.load(path)
        if len(image.shape) == 3:
            assert_reads_as(path, image.get_fdata(), image.affine)
        else:
            with pytest.raises(UserError, match="but one 3D volume is needed"):
                read_volume(path)


def test_a_real_series_with_a_slice_missing_shows_its_gap():
    (folder,) = sample_data("formats/dicom-missing-slice").iterdir()
    with pytest.raises(UserError, match="has a slice missing: there is a gap of"):
        read_volume(folder)


def test_real_mha_equals_its_dicom_and_a_mask_far_from_the_finding_is_refused():
    folder, case = sample_data("formats/prostatex-0000-mha"), table(sample_data("prostatex/risk.csv")).iloc[0]
    files = {
        key: next(folder.glob(pattern)) for key, pattern in (("t2", "*t2w.mha"), ("adc", "*adc.mha"), ("mask", "*.gz"))
    }
    for key in ("t2", "adc"):
        dicom = read_volume(sample_data("prostatex", case[key]))
        assert_reads_as(files[key], dicom.data, dicom.affine)
    assert read_volume(next(folder.glob("*hbv.mha"))).data.shape == read_volume(files["adc"]).data.shape
    with pytest.raises(UserError, match=r"point at RAS \(-26, -32, -39\) is \d\d mm from the mask"):
        locate_lesion(LoadImagesd(["t2", "adc"])(files | {"point_lps": case["point_lps"]}))


def test_itks_warnings_stay_as_the_program_had_them(tmp_path):
    import itk

    itk.Object.SetGlobalWarningDisplay(True)
    read_volume(write_with_itk(tmp_path / "a.mha", DATA, AFFINE))
    assert itk.Object.GetGlobalWarningDisplay()


@pytest.mark.parametrize("keys", [["t2"], ["t2", "adc"]])
def test_one_file_may_hold_all_of_a_models_sequences(tmp_path, keys):
    stack = np.stack([DATA + index for index in range(len(keys))], axis=-1).squeeze()
    loaded = LoadImagesd(keys)({"image": save(tmp_path / "a.nii", stack, AFFINE)})
    for index, key in enumerate(keys):
        np.testing.assert_array_equal(loaded[key][0], DATA + index)
