import json
import os

import numpy as np
import pytest
from lesionkit.errors import UserError
from lesionkit.imaging.lesion import locate_lesion
from lesionkit.imaging.loading import LoadImagesd

from tests.helpers import save
from tests.importers.trees import imported, labels_of, patients_of, real_table, rows_of, touch, tree, written

EXPERT, AI = "csPCa_lesion_delineations/human_expert/resampled", "csPCa_lesion_delineations/AI/Bosma22a"
AFFINE = np.array([[-0.5, 0, 0, 30], [0, -0.5, 0, -20], [0, 0, 3, 7], [0, 0, 0, 1]])


def scans(folder, *studies):
    for study in studies:
        tree(folder / study[:5], [study], "{case}_{word}.mha", "t2w adc hbv")
    return folder


def mask(folder, study, data):
    folder.mkdir(parents=True, exist_ok=True)
    return save(folder / f"{study}.nii.gz", data.astype(np.uint8), AFFINE)


def filled(value):
    return np.pad(np.full((2, 2, 2), value), 1)


def test_each_component_gets_a_row_that_leads_back_to_it(tmp_path):
    data = np.zeros((30, 30, 3))
    data[2:13, 2:13, 1] = 2
    data[3:12, 3:12, 1] = 0  # A ring of 40 voxels, round another lesion of its own grade.
    data[7, 7, 1] = 2
    data[13:15, 2:6, 1] = 5
    mask(tmp_path / EXPERT, "10001_1000001", data)
    cases, _ = imported("pi-cai", scans(tmp_path, "10001_1000001"))
    found = []
    for case in cases.values():
        inputs = {name: case.inputs[name] for name in ("mask", "mask_value", "point_ras")}
        found.append((case.label, np.count_nonzero(locate_lesion(LoadImagesd([])(inputs)).mask.data)))
    assert found == [("medium", 40), ("medium", 1), ("high", 8)]
    assert len(patients_of(cases)) == 1


def test_grades_that_read_back_inexactly_on_a_negative_background(tmp_path):
    save(tmp_path / "10001_1000001.nii.gz", np.where(filled(1), 3.992, -1).astype(np.float32), AFFINE)
    cases, _ = imported("pi-cai", scans(tmp_path, "10001_1000001"))
    assert [(case.label, case.inputs["mask_value"]) for case in cases.values()] == [("high", "4")]


def test_the_best_lesion_mask_is_used_and_never_the_gland(tmp_path):
    studies = [f"1000{number}_100000{number}" for number in range(6)]
    images, masks = scans(tmp_path / "images", *studies), tmp_path / "picai_labels"
    for study in studies:
        mask(masks / "anatomical_delineations/whole_gland/AI/Bosma22b", study, filled(1))
    for study in studies[:3]:
        mask(masks / AI, study, filled(1))
    for index, value in ((0, 4), (1, 0), (4, 255)):
        mask(masks / EXPERT, studies[index], filled(value))
    touch(masks / EXPERT, f"{studies[5]}.nii.gz")
    cases, printed = imported("pi-cai", images, masks=masks)
    assert labels_of(cases) == {"10000_1000000_1": "high", "10002_1000002_1": None}
    assert "no significant cancer: 10001_1000001" in printed
    assert "no mask: 10003_1000003" in printed
    assert "other than 0 to 5: 10004_1000004" in printed
    assert "cannot be read:\n  10005_1000005" in printed
    cases, _ = imported("pi-cai", images, masks=masks, task="significance")
    assert list(labels_of(cases).values()) == ["significant", "significant"]
    with pytest.raises(UserError, match="--masks"):
        imported("pi-cai", images)


def test_the_mapping_gives_all_of_a_patients_studies_the_prostatex_name(tmp_path):
    studies = ["10001_1000001", "10001_1000002", "10002_1000003"]
    for study in studies:
        mask(scans(tmp_path, study), study, filled(2))
    marksheet = written(tmp_path / "marksheet.csv", "patient_id,study_id,center", "10001,1000001,RUMC")
    mapping = written(tmp_path / "mapping.json", json.dumps({"ProstateX-0007_01-01-2011": studies[0]}))
    cases, _ = imported("pi-cai", tmp_path, marksheet, mapping)
    assert [(case.patient_id, case.domain) for case in cases.values()] == [
        ("ProstateX-0007", "RUMC"),
        ("ProstateX-0007", None),
        ("PI-CAI-10002", None),
    ]
    with pytest.raises(UserError, match="must hold pairs"):
        imported("pi-cai", tmp_path, written(mapping, "[1]"))


def test_real_marksheet(tmp_path):
    rows = rows_of(table := real_table("marksheet.csv"))
    masks = {grade: mask(tmp_path / "made", grade, filled(int(grade) * (int(grade) > 1))) for grade in "012345"}
    for row in rows:
        study = f"{row['patient_id']}_{row['study_id']}"
        os.link(masks[row["case_ISUP"]], scans(tmp_path, study) / f"{study}.nii.gz")
    cases, printed = imported("pi-cai", tmp_path, table)
    assert "0 low, 333 medium, 92 high, 0 unlabelled" in printed
    assert "Left out 1075, the mask is empty" in printed
    assert {case.domain for case in cases.values()} == {"RUMC", "PCNN", "ZGT"}
