import gzip
import re

import nibabel as nib
import numpy as np
import pytest
from lesionkit.errors import UserError
from lesionkit.imaging.loading import VOLUME_SUFFIXES, files_of, read_volume

from tests.helpers import brain_crop, save, saved, small_brain
from tests.imaging.volumes import AFFINE, DATA, assert_reads_as, write_with_itk


@pytest.mark.parametrize(
    ("name", "line", "new", "message"),
    [
        ("a.nhdr", "space.*", "", r"orientation \(space\) or voxel spacing"),
        ("a.nhdr", "space:.*", "space dimension: 3\n", r"orientation \(space\)"),
        ("a.nhdr", "space:.*", "space: scanner-xyz\n", "scanner-xyz"),
        ("a.nhdr", "space origin.*", "", "position"),
        ("a.nhdr", "kinds.*", 'space units: "cm" "cm" "cm"\n', "in cm"),
        ("a.mhd", "ElementSpacing.*", "", r"voxel spacing \(ElementSpacing\)"),
        ("a.mhd", "TransformMatrix.*", "", r"orientation \(TransformMatrix\)"),
        ("a.mhd", "ElementDataFile.*", "ElementDataFile = gone.raw\n", "gone.raw, which does not exist"),
    ],
)
def test_mha_and_nrrd_must_state_their_geometry(tmp_path, name, line, new, message):
    path = tmp_path / name
    assert_reads_as(write_with_itk(path, DATA, AFFINE))
    path.write_text(re.sub(f"^{line}\n", new, path.read_text(), flags=re.M))
    with pytest.raises(UserError, match=message):
        read_volume(path)


@pytest.mark.parametrize("kind", [nib.Nifti1Pair, nib.Nifti2Pair, nib.Spm2AnalyzeImage])
@pytest.mark.parametrize("name", ["a.hdr", "a.img", "a.hdr.gz", "a.img.gz", "A.HDR"])
def test_pairs_are_read_by_either_half_and_count_once(tmp_path, kind, name):
    kind(DATA, AFFINE).to_filename(tmp_path / name)
    assert assert_reads_as(tmp_path / name).notes == ()
    assert sorted(files_of(tmp_path / name)) == sorted(tmp_path.iterdir())
    assert sum(file.name.lower().endswith(VOLUME_SUFFIXES) for file in tmp_path.iterdir()) == 1


def test_a_pair_may_have_one_half_packed_but_not_missing(tmp_path):
    header, image, packed = (tmp_path / name for name in ("a.hdr", "a.img", "a.img.gz"))
    nib.Nifti1Pair(DATA, AFFINE).to_filename(header)
    packed.write_bytes(gzip.compress(image.read_bytes()))
    image.rename(tmp_path / "b.img")
    assert_reads_as(header)
    packed.unlink()
    for path, message in ((header, "only a header"), (tmp_path / "b.img", "only voxels")):
        with pytest.raises(UserError, match=message):
            read_volume(path)


@pytest.mark.parametrize(("written", "named"), [("a.nii", "b.nii.gz"), ("a.nii.gz", "b.nii")])
def test_nifti_is_unpacked_by_its_content(tmp_path, written, named):
    save(tmp_path / written, DATA, AFFINE)
    assert_reads_as((tmp_path / written).rename(tmp_path / named))


@pytest.mark.parametrize(("signs", "apart"), [([-1, 1, 1], 5), ([-1, -1, 1], 7)], ids=["mirrored", "turned"])
def test_a_qform_that_differs_only_at_the_corners_is_noted(tmp_path, signs, apart):
    about_centre = nib.affines.from_matvec(np.diag(signs), (np.array(signs) < 0) * (np.array(DATA.shape) - 1))
    image = nib.Nifti1Image(DATA, AFFINE)
    image.set_qform(AFFINE @ about_centre, code=1, update_affine=False)
    nib.save(image, tmp_path / "a.nii")
    assert f"{apart} mm apart" in assert_reads_as(tmp_path / "a.nii").notes[0]


@pytest.mark.parametrize(("kind", "suffix"), [(nib.Nifti1Image, ".nii"), (nib.AnalyzeImage, ".hdr")])
def test_files_with_no_orientation_are_matched_only_voxel_for_voxel(tmp_path, kind, suffix):
    bare = {name: str(tmp_path / f"{name}{suffix}") for name in small_brain()}
    for name, data in small_brain().items():
        kind(data, None).to_filename(bare[name])
    crop, facts = brain_crop(bare)
    np.testing.assert_array_equal(crop, brain_crop(saved(tmp_path, small_brain(), nib.load(bare["t1"]).affine))[0])
    assert "does not state its orientation" in facts["notes"][0]
    placed = saved(tmp_path, small_brain(), nib.affines.from_matvec(np.eye(3), [-19.5, -22.5, -17.5]))
    for case in (placed | {"mask": bare["mask"]}, bare | {"mask": placed["mask"]}, bare | {"point_ras": "0 0 0"}):
        with pytest.raises(UserError, match="does not state its orientation, so it cannot be matched"):
            brain_crop(case)


def test_nifti_with_no_spacing_is_refused(tmp_path):
    header = nib.Nifti1Image(DATA, None).header
    header["pixdim"][3] = 0
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4) + DATA.tobytes("F"))
    with pytest.raises(UserError, match="does not state its voxel spacing"):
        read_volume(tmp_path / "a.nii")


@pytest.mark.parametrize("name", ["a.mhd", "a.nhdr"])
@pytest.mark.parametrize("form", ["LIST\n" + "".join(f"s{n}.bin\n" for n in range(1, 8)), "s%d.bin 1 7 1\n"])
def test_a_file_for_each_slice_is_read_and_listed(tmp_path, name, form):
    path, slices = tmp_path / name, [tmp_path / f"s{number}.bin" for number in range(1, 8)]
    write_with_itk(path, DATA, AFFINE)
    path.write_text(path.read_text().replace("a.raw\n", form))
    for file, values in zip(slices, DATA.T, strict=True):
        file.write_bytes(values.tobytes())
    assert_reads_as(path)
    assert files_of(path) == [path, *slices]
