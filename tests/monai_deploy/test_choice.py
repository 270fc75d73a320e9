"""Finding, choosing and reading series. None of this needs the SDK."""

import shutil

import numpy as np
import pytest
from lesionkit.errors import UserError
from lesionkit.imaging.loading import read_volume
from lesionkit.importers.pacs.rules import sequence_of
from pydicom import dcmread
from pydicom.uid import generate_uid

from tests.dicom import edit, write_series
from tests.helpers import BRAIN, sample_data, table
from tests.importers.series_names import PAIRS
from tools.monai_deploy.choice import choose_series
from tools.monai_deploy.series import VolumeFile, find_series

PROSTATE = ["t2", "adc"]
AXIAL = np.diag([0.5, 0.5, 3, 1])
SAGITTAL = AXIAL[[2, 0, 1, 3]]
STUDY = generate_uid()


def series(folder, description, number=1, affine=AXIAL, study=STUDY, **tags):
    data = np.random.default_rng(number).integers(1, 999, (6, 7, 5))
    names = [f"{number}-{index}.dcm" for index in (3, 0, 4, 1, 2)]
    files = write_series(folder, data, affine, names, description=description, study=study)
    edit(files, SeriesNumber=number, **tags)
    return files


def numbers(chosen):
    return {sequence: one.number for sequence, one in chosen.items()}


def test_a_series_and_a_file_go_by_the_importers_names(tmp_path):
    series(tmp_path, "")
    (found,) = find_series(tmp_path)
    for name, sequence in PAIRS:
        found.header.SeriesDescription, file = name, VolumeFile(tmp_path / f"{name.replace('/', '_')}.nii.gz")
        assert sequence_of(found) == sequence_of(file) == (None if sequence == "mask" else sequence), name


@pytest.mark.parametrize(
    ("name", "header", "sequence"),
    [
        ("t2_tse", {"affine": SAGITTAL}, None),
        ("t1_mprage", {"ContrastBolusAgent": "Gadovist"}, "t1c"),
        ("t1_mprage", {"ContrastBolusAgent": "NONE"}, "t1"),
        ("t1_mprage_pre", {"ContrastBolusAgent": "Gadovist"}, "t1"),
        ("diffusion", {"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]}, "adc"),
    ],
)
def test_the_header_tells_what_the_name_does_not(tmp_path, name, header, sequence):
    series(tmp_path, name, **header)
    assert sequence_of(*find_series(tmp_path)) == sequence


def test_series_mixed_in_one_folder_read_as_they_do_apart(tmp_path):
    for number, name in enumerate(["t2_tse_tra", "ADC", "t2_tse_sag"]):
        series(tmp_path / "apart" / name, name, number)
        shutil.copytree(tmp_path / "apart" / name, tmp_path / "mixed", dirs_exist_ok=True)
    (tmp_path / "mixed" / "notes.txt").write_text("Not a slice")
    (tmp_path / "mixed" / "LICENSE").write_text("Not one either")
    for one in choose_series(tmp_path / "mixed", PROSTATE, {}).values():
        volume, expected = one.read(), read_volume(tmp_path / "apart" / one.description)
        np.testing.assert_array_equal(volume.data, expected.data)
        np.testing.assert_array_equal(volume.affine, expected.affine)


@pytest.mark.parametrize("kept", [0, 140, 400, 600, -20])
def test_a_cut_off_last_slice_is_refused(tmp_path, kept):
    last = series(tmp_path, "t2_tse_tra")[-1]
    last.write_bytes(last.read_bytes()[:kept])
    with pytest.raises(UserError) as refused:
        choose_series(tmp_path, ["t2"], {})["t2"].read()
    assert str(last) in str(refused.value)


def test_a_repeated_series_must_be_named(tmp_path):
    for number, name in ((6, "t2_tse_tra"), (8, "ADC"), (10, "t2_tse_tra")):
        series(tmp_path / str(number), name, number)
    for named in ({}, {"t2": "t2_tse_tra"}):
        with pytest.raises(
            UserError, match=r"2 series fit t2.*\n  series 10 .*\n  series 6 .*\nChoose with --series t2="
        ):
            choose_series(tmp_path, PROSTATE, named)
    for name in ("6", dcmread(tmp_path / "6/6-0.dcm").SeriesInstanceUID, str(tmp_path / "6")):
        assert numbers(choose_series(tmp_path, PROSTATE, {"t2": name})) == {"t2": "6", "adc": "8"}


def test_a_missing_sequence_lists_what_there_is(tmp_path):
    for name in ("flair", "t2", "t1ce"):
        (tmp_path / f"{name}.nii.gz").touch()
    with pytest.raises(UserError, match=r"(?s)No series fits t1\..*flair.nii.gz.*t1ce.nii.gz.*t2.nii.gz"):
        choose_series(tmp_path, BRAIN, {})


def test_a_models_own_sequence_goes_by_the_end_of_its_name(tmp_path):
    series(tmp_path, "t2_tse_tra", 1)
    series(tmp_path, "AX T2 FS", 2)
    series(tmp_path, "AX DWI", 3)
    series(tmp_path, "AX DWI", 4, ImageType=["DERIVED", "PRIMARY", "ADC"])
    expected = {"t2": "1", "t2_fs": "2", "dwi": "3", "adc": "4"}
    assert numbers(choose_series(tmp_path, list(expected), {})) == expected


def test_an_optional_sequence_may_be_absent_but_not_doubled(tmp_path):
    def chosen(optional=("t2",), **named):
        return numbers(choose_series(tmp_path, PROSTATE, named, optional))

    series(tmp_path, "ADC", 1)
    assert chosen() == {"adc": "1"}
    with pytest.raises(UserError, match="No series fits t2=7"):
        chosen(t2="7")
    with pytest.raises(UserError, match="cannot do without adc"):
        chosen(adc="")
    with pytest.raises(UserError, match="No series fits any"):
        chosen(PROSTATE, adc="")
    for number in (2, 3):
        series(tmp_path, "t2_tse_tra", number)
    with pytest.raises(UserError, match="2 series fit t2"):
        chosen()
    assert chosen(t2="") == {"adc": "1"}


def test_named_files_need_no_study(tmp_path):
    files = {"t2": tmp_path / "a.nii", "adc": tmp_path / "b.nii"}
    for file in files.values():
        file.touch()
    named = {sequence: str(file) for sequence, file in files.items()}
    assert choose_series(None, PROSTATE, named) == {sequence: VolumeFile(file) for sequence, file in files.items()}
    with pytest.raises(UserError, match="Valid: t2, adc"):
        choose_series(None, PROSTATE, named | {"t1": "c.nii"})


def test_series_of_two_studies_are_refused(tmp_path):
    series(tmp_path, "t2_tse_tra", 1)
    series(tmp_path, "ADC", 2, study=generate_uid())
    with pytest.raises(UserError, match="not of one patient's one study"):
        choose_series(tmp_path, PROSTATE, {"t2": "1", "adc": "2"})


def test_two_frames_of_reference_need_the_users_word(tmp_path):
    series(tmp_path, "t2_tse_tra", 1)
    series(tmp_path, "ADC", 2, FrameOfReferenceUID=generate_uid())
    with pytest.raises(UserError, match="different frames of reference"):
        choose_series(tmp_path, PROSTATE, {})
    named = {"t2": "1", "adc": "2"}
    assert numbers(choose_series(tmp_path, PROSTATE, named)) == named


def test_a_real_study_with_two_t2_lists_both():
    with pytest.raises(UserError, match=r"2 series fit t2") as refused:
        choose_series(sample_data("prostatex/ProstateX-0001"), PROSTATE, {})
    assert 'series 6 "t2_tse_tra"' in str(refused.value)
    assert 'series 10 "t2_tse_tra"' in str(refused.value)
    assert "t2_tse_sag" not in str(refused.value)


def test_real_studies_give_the_series_of_their_manifests():
    for manifest, sequences in (("prostatex/significance.csv", PROSTATE), ("brain/tumor_type.csv", BRAIN)):
        manifest = sample_data(manifest)
        for case in table(manifest).drop_duplicates("t2").to_dict("records"):
            paths = {sequence: manifest.parent / case[sequence] for sequence in sequences}
            named = {"t2": "10"} if "ProstateX-0001" in case["t2"] else {}
            chosen = choose_series(paths["t2"].parent, sequences, named)
            places = {
                key: one.path if isinstance(one, VolumeFile) else one.files[0].parent for key, one in chosen.items()
            }
            assert places == paths
