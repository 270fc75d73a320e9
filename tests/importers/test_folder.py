from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lesionkit.errors import UserError

from tests.dicom import write_series
from tests.importers.trees import imported, labels_of, touch, tree, written
from tests.outlines import write_markups, write_rtstruct


def test_a_private_brain_cohort(tmp_path):
    tree(tmp_path, ["007", "=é T1", "NA", "two", "both"], "{case}/{case}_{word}.nii", "FLAIR t2w T1 T1GD")
    touch(tmp_path, "007/seg.nrrd", "007/brain_mask.nii", "=é T1/Mask.mha", "NA/masks/seg.nii.gz")
    touch(tmp_path, "two/seg.nii", "two/seg_v2.nii")
    (tmp_path / "both/both_t2w.nii").rename(tmp_path / "both/t2_seg.nii")
    table = written(tmp_path / "t.csv", "ID;Patient;IDH;Site;fold", "007;p;WT;A;1", "=é T1;p;Mutated;B;1", "7;q;WT;A;0")
    cases, printed = imported("folder", tmp_path, table)
    assert [(c.case_id, c.patient_id, c.label, c.domain, c.fold) for c in cases.values()] == [
        ("007", "p", "wildtype", "A", 1),
        ("=é T1", "p", "mutant", "B", 1),
    ]
    assert all(Path(path).is_file() for case in cases.values() for path in case.inputs.values())
    assert "several files could be mask:\n  two (seg.nii or seg_v2.nii)" in printed
    assert "no t2, mask:\n  both (not recognised: t2_seg.nii)" in printed
    assert "no table says who the patient is: NA" in printed
    assert "in a table, but with no subfolder: 7" in printed
    cases, printed = imported("folder", tmp_path, written(table, "ID;IDH", "007;WT"))
    assert (cases["NA"].patient_id, cases["NA"].label) == ("NA", None)
    assert "2 case(s) are in no table: =é T1, NA" in printed


def test_prostate_series_folders_with_a_point_in_place_of_a_mask(tmp_path):
    tree(tmp_path, "ab", "{case}/study/{word}/1.dcm", "t2_tse_tra ep2d_ADC")
    table = written(tmp_path / "t.csv", "case_id,point_lps,Gleason", "a,-1 2 3,4+4", "b,,3+3")
    cases, printed = imported("folder", tmp_path, table, task="risk")
    assert [(c.label, c.inputs["point_lps"], Path(c.inputs["adc"]).name) for c in cases.values()] == [
        ("high", "-1 2 3", "ep2d_ADC")
    ]
    assert "no mask: b" in printed


def test_a_repeated_case_is_refused(tmp_path):
    with pytest.raises(UserError, match="line 3: the case a is repeated from line 2"):
        imported("folder", tmp_path, written(tmp_path / "t.csv", "case_id,label", "a,WT", "a,WT"))


def cohort(folder, *cases):
    return tree(folder, cases, "{case}/{word}.nii.gz", "flair t2 t1 t1c seg")


@pytest.mark.parametrize(
    ("header", "columns"),
    [("MRN", ""), ("Patient No", ""), ("pid", ""), ("Akte", "{patient_id:Akte}"), ("ID", "{patient_id:ID}")],
)
def test_one_patient_under_any_header_and_spelling(tmp_path, header, columns):
    table = written(tmp_path / "t.csv", f"case,{header},IDH,set", "a,007,WT,test", "b,7.0,WT,test", "c,8,WT,train")
    cases, printed = imported("folder", cohort(tmp_path, *"abc"), table, columns=columns)
    assert [(case.patient_id, case.split) for case in cases.values()] == [("007", "test")] * 2 + [("8", "train")]
    assert "3 case(s) of 2 patient(s)" in printed


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([["case,patient", "a,P1", "b,"]], r"line 3 \(case b\): patient_id is empty"),
        ([["case,MRN", "a,n/a", "b,P1"]], r"line 2 \(case a\): patient_id 'n/a' names nobody"),
        ([["case,patient", "a,P1"], ["case,MRN", "a,P2"]], "0.csv, line 2 says P1 but 1.csv, line 2 says P2"),
        ([["case,patient", "a,12-345", "b,12345"]], "may or may not be one patient"),
        ([["case,Hospital number", "a,H1001", "b,H1001"]], "'Hospital number' may say who the patient is"),
    ],
)
def test_a_patient_is_never_guessed(tmp_path, tables, message):
    paths = [written(tmp_path / f"{number}.csv", *lines) for number, lines in enumerate(tables)]
    with pytest.raises(UserError, match=message):
        imported("folder", cohort(tmp_path, *"ab"), *paths)
    assert not (tmp_path / "manifest.csv").exists()


def test_the_user_can_say_that_each_case_is_a_patient(tmp_path):
    table = written(tmp_path / "t.csv", "id,Hospital number", "a,H1001", "b,H1001")
    cases, _ = imported("folder", cohort(tmp_path, *"ab"), table, columns="{patient_id:case_id}")
    assert [case.patient_id for case in cases.values()] == ["a", "b"]


def test_every_row_is_used_or_listed(tmp_path):
    missing = [f"gone{letter}" for letter in "abcdefgh"]
    rows = ["7,WT", "p-1,mutant", "9,WT", ",WT", *(f"{name},WT" for name in missing)]
    cases, printed = imported(
        "folder", cohort(tmp_path, "007", "P01", "09", "009"), written(tmp_path / "t.csv", "case,IDH", *rows)
    )
    assert labels_of(cases) == {"007": "wildtype", "P01": "mutant", "09": None, "009": None}
    assert f"with no subfolder: 9, t.csv, line 5, {', '.join(missing)}" in printed
    assert "7 = 007" in printed


def test_a_chosen_sheet_and_label(tmp_path):
    with pd.ExcelWriter(book := tmp_path / "t.xlsx") as writer:
        for name, status in (("Old", "WT"), ("New", "mutant")):
            pd.DataFrame({"Scan": ["a"], "IDH": ["WT"], "Sequenced": [status]}).to_excel(
                writer, sheet_name=name, index=False
            )
    cases, _ = imported("folder", cohort(tmp_path, "a"), Path(f"{book}#New"), columns="{case_id:Scan,label:Sequenced}")
    assert labels_of(cases) == {"a": "mutant"}


def test_an_outline_or_markups_of_any_name_is_the_mask(tmp_path):
    cohort = tree(tmp_path / "cohort", "ab", "{case}/{word}.nii", "t2 adc")
    scan = write_series(tmp_path / "scan", np.ones((4, 4, 1)), np.eye(4))[0]
    points = [write_markups(cohort / case / "F.mrk.json", {"F": (1, 2, 3)}) for case in "ab"]
    outline = write_rtstruct(cohort / "a/RS1", scan, {"GTV": []})
    cases, _ = imported("folder", cohort, written(tmp_path / "t.csv", "case_id,label", "a,low", "b,high"), task="risk")
    assert [Path(case.inputs["mask"]).resolve() for case in cases.values()] == [Path(outline), Path(points[1])]


def test_a_point_stands_in_for_a_brain_mask(tmp_path):
    cohort = touch(tmp_path / "cohort", *(f"a/{name}.nii.gz" for name in ("flair", "t2", "t1", "t1c")))
    cases, _ = imported("folder", cohort, written(tmp_path / "t.csv", "case_id,point_ras", "a,1 2 3"))
    assert cases["a"].is_point
