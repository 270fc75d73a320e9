"""The app as a user starts it, on the real SDK. The first run installs its venv."""

import json
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from lesionkit.shipping.predictor import Predictor
from pydicom import dcmread

from tests.dicom import write_series
from tests.heads import movement, with_skull
from tests.helpers import IDH, ROOT, STAGE2, TUMOR_TYPE, edited, own_copy, run, sample_data, save, table
from tests.monai_label.models import packed_bundle, packed_by_0_1_1, with_own_question
from tests.outlines import write_seg

pytestmark = pytest.mark.skipif("LESIONKIT_TEST_APPS" not in os.environ, reason="LESIONKIT_TEST_APPS is not set")


@pytest.fixture
def packed(once, trained):
    return partial(packed_bundle, once, trained)


@pytest.fixture
def output(tmp_path):
    """A folder in which another case has left its results."""
    folder = tmp_path / "the output"
    folder.mkdir()
    for name in ("result.json", "result.dcm"):
        (folder / name).write_text("Stale")
    return folder


def start(bundle, study, output, *options):
    command = [ROOT / "tools/monai_deploy/start", "--bundle", bundle, "--input", study, "--output", output, *options]
    return subprocess.run(command, capture_output=True, text=True, timeout=1800, cwd=output.parent)


def answer(process, output):
    assert process.returncode == 0, process.stderr
    return json.loads((output / "result.json").read_text())


def one_case(manifest, folder, row=0):
    return table(edited(manifest, folder / "one.csv", lambda rows: rows.iloc[[row]])).iloc[0]


def assert_as_the_runner(result, bundle, models, folder):
    run(bundle, "inference", folder, model_dir=models / "models", manifest=folder / "one.csv")
    expected = table(folder / "eval/predictions.csv").fillna("").iloc[0]
    probabilities = {name[2:]: value for name, value in expected.items() if name.startswith("p_")}
    assert result["probabilities"] == pytest.approx(probabilities, abs=1e-4)
    assert (result["prediction"], result["message"]) == (expected.prediction, expected.message)


def as_dicom(case, study):
    """A prostate phantom, with both series in one folder."""
    files = {}
    for sequence, description in (("t2", "t2_tse_tra"), ("adc", "ep2d_diff_tra_ADC")):
        image = nib.load(case[sequence])
        names = [f"{sequence}{index}" for index in range(image.shape[2])]
        files[sequence] = write_series(
            study, image.get_fdata(), image.affine, names, description=description, study="1.2"
        )
    return files


def test_nifti_gives_the_runners_answer_and_warning(packed, trained, phantoms, tmp_path, output):
    manifest = phantoms(TUMOR_TYPE)
    source = Path(one_case(manifest, tmp_path)["mask"])
    study = shutil.copytree(source.parent, tmp_path / source.parent.name)
    case = one_case(Path(shutil.copy(manifest, tmp_path)), tmp_path)
    image, mask = nib.load(case.t2), nib.load(case["mask"])
    voxel = nib.affines.apply_affine(
        np.linalg.inv(image.affine) @ mask.affine, np.argwhere(mask.get_fdata()).mean(axis=0)
    )
    data = image.get_fdata()
    data[tuple(voxel.astype(int))] = np.nan
    save(case.t2, data, image.affine)

    result = answer(start(packed(TUMOR_TYPE), study, output, "--mask", case["mask"]), output)
    assert_as_the_runner(result, TUMOR_TYPE, trained(TUMOR_TYPE), tmp_path)
    assert "NaN" in result["message"]
    assert result["series"]["t2"] == {"file": case.t2}
    assert [file.name for file in output.iterdir()] == ["result.json"]


def test_a_hospitals_export_gives_the_clean_cases_answer(packed, phantoms, tmp_path, output):
    case, rng = one_case(phantoms(seed=1), tmp_path, row=1), np.random.default_rng(0)
    clean = Predictor(packed(IDH), device="cpu").predict(case.to_dict())
    names = {"flair": "t2_tirm_tra_dark-fluid", "t2": "t2_tse_tra", "t1": "t1_se_tra", "t1c": "AX T1 SE +C"}
    for sequence, description in names.items():
        data, affine = with_skull(case[sequence])
        drawn_on, numbered = sequence == "t2", [f"{sequence}_{index}" for index in range(data.shape[2])]
        affine = affine if drawn_on else movement(np.zeros(3), 15, 8, rng) @ affine
        files = write_series(tmp_path / "study", data, affine, numbered, description=description, study="1.2")
        if drawn_on:
            write_seg(tmp_path / "study/seg", files, {"Tumour": np.pad(nib.load(case["mask"]).get_fdata(), 8)})

    result = answer(start(packed(IDH), tmp_path / "study", output), output)
    assert result["probabilities"] == pytest.approx(clean["probabilities"], abs=0.05)
    assert result["message"].count("mm onto t2") == 3 and "the skull was removed" in result["message"]
    assert clean["prediction"] in str(dcmread(output / "result.dcm").ContentSequence[0].TextValue)


def test_dicom_with_its_seg_gets_a_report_in_its_own_study(packed, phantoms, tmp_path, output):
    case = one_case(phantoms(STAGE2), tmp_path)
    files = as_dicom(case, tmp_path / "study")["t2"]
    seg = write_seg(tmp_path / "study/outline", files, {"Lesion": nib.load(case["mask"]).get_fdata()})
    for file in files:
        image = dcmread(file)
        image.SpecificCharacterSet, image.PatientName = "ISO_IR 192", "Łukasz^山田"
        image.save_as(file)
    bundle = own_copy(packed(STAGE2), tmp_path)
    (bundle / "models/model.ts").write_text("An export that the app must not prefer to the weights")
    (bundle / "lesionkit/__init__.py").write_text("raise ImportError('The copy of another release')")

    result = answer(start(bundle, tmp_path / "study", output), output)
    expected = Predictor(packed(STAGE2)).predict(dict(case[["t2", "adc", "mask"]]))
    assert result["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-3)
    assert result["lesion"] == {"mask": seg}
    report = dcmread(output / "result.dcm")
    assert (report.Modality, report.StudyInstanceUID, report.PatientID) == ("SR", "1.2", "phantom")
    assert report.PatientName == "Łukasz^山田"
    text = report.ContentSequence[0].TextValue
    assert "Research software. This is not a medical device" in text
    assert f"Prediction: {result['prediction']}" in text
    assert all(f"{name}: {value:.4f}" in text for name, value in result["probabilities"].items())
    assert all(series["series_uid"] in text for series in result["series"].values())


def test_optional_sequences_and_covariates_give_the_runners_answer(once, tmp_path, output):
    bundle, cases = with_own_question(once)
    case, expected = next(pair for pair in cases if not pair[0]["t1c"])
    for name in ("flair", "t1"):
        image = nib.load(case[name])
        write_series(tmp_path / "study" / name, image.get_fdata(), image.affine, description=name, study="1.2")
    options = ["--mask", case["mask"], "--covariates", f"Age={case['age']}", "sex="]
    result = answer(start(bundle, tmp_path / "study", output, *options), output)
    assert result["probabilities"] == pytest.approx(expected, abs=1e-4)
    assert result["covariates"] == {"age": str(case["age"]), "sex": ""}
    assert "no scan was taken as t1c" in result["message"]
    assert f"age: {case['age']}\r\nsex: not known" in dcmread(output / "result.dcm").ContentSequence[0].TextValue


def test_a_pack_of_0_1_1_gives_its_stored_probabilities(tmp_path, output):
    bundle, case, expected = packed_by_0_1_1(STAGE2, tmp_path)
    options = [f"--point_ras={case['point_ras']}", "--series", f"t2={case['t2']}", f"adc={case['adc']}"]
    result = answer(start(bundle, Path(case["t2"]), output, *options), output)
    assert result["probabilities"] == pytest.approx(expected, abs=1e-6)


def test_a_missing_slice_is_refused(packed, phantoms, tmp_path, output):
    case = one_case(phantoms(STAGE2), tmp_path)
    as_dicom(case, tmp_path / "study")["adc"][2].unlink()
    process = start(packed(STAGE2), tmp_path / "study", output, "--mask", case["mask"])
    assert (process.returncode, list(output.iterdir())) == (1, [])
    assert "Traceback" not in process.stderr
    assert 'Error: adc: series 1 "ep2d_diff_tra_ADC"' in process.stderr
    assert "has a slice missing" in process.stderr


def test_a_real_study_gives_the_runners_answer_for_the_t2_that_is_named(packed, trained, tmp_path, output):
    case = one_case(sample_data("prostatex/risk.csv"), tmp_path, row=1)
    arguments = (packed(STAGE2), sample_data("prostatex/ProstateX-0001"), output, "--point_lps", case.point_lps)
    result = answer(start(*arguments, "--series", "t2=10"), output)
    assert_as_the_runner(result, STAGE2, trained(STAGE2), tmp_path)
    assert {sequence: series["number"] for sequence, series in result["series"].items()} == {"t2": "10", "adc": "8"}
    assert dcmread(output / "result.dcm").StudyInstanceUID == dcmread(next(Path(case.t2).iterdir())).StudyInstanceUID
