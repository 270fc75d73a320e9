from collections import Counter

import pytest
from lesionkit.errors import UserError

from tests.importers.test_picai import filled, mask, scans
from tests.importers.trees import brats, imported, real_table, rows_of, tree, ucsf, upenn, written

CORE = {"case_id", "patient_id", "flair", "t2", "t1", "t1c", "adc", "mask", "label", "domain"}


def kept(folder):
    return [{name: cell for name, cell in row.items() if name not in CORE} for row in rows_of(folder / "manifest.csv")]


def cohort(folder, cases):
    return tree(folder, cases, "{case}/{word}.nii.gz", "flair t2 t1 t1c adc seg")


def test_usual_columns_get_one_name_and_sex_one_spelling(tmp_path):
    header = "ID,Gender,Age at MRI,WHO CNS Grade,Oedema (Y/N),z,Note"
    rows = ["a,F,61.5,3,none,-1,=1+1", "b,Male,NA,-1,Y,0.5,", "c,2,40,4,Not Available,1,"]
    _, printed = imported("folder", cohort(tmp_path, "abc"), written(tmp_path / "t.csv", header, *rows))
    assert list(kept(tmp_path)[0]) == ["sex", "age", "grade", "oedema_y_n", "z", "note"]
    assert [list(row.values()) for row in kept(tmp_path)] == [
        ["female", "61.5", "3", "none", "-1", "'=1+1"],
        ["male", "", "", "Y", "0.5", ""],
        ["2", "40", "4", "", "1", ""],
    ]
    assert "sex also has 2" in printed


def test_two_ages_keep_their_own_headers(tmp_path):
    imported("folder", cohort(tmp_path, "a"), written(tmp_path / "t.csv", "ID,Age at MRI,Age at diagnosis", "a,50,45"))
    assert kept(tmp_path) == [{"age_at_mri": "50", "age_at_diagnosis": "45"}]


def test_identifiers_are_not_kept(tmp_path):
    headers = "Name,PatientName,Surname,First name,DOB,Date of Birth,PatientBirthDate,MRN,Hospital number"
    headers += ",AccessionNumber,StudyInstanceUID,BraTS21 ID,E-mail,Phone,Initials,Patient's Name"
    table = written(tmp_path / "t.csv", f"ID,{headers},Age", "UCSF-PDGM-001," + "x1," * len(headers.split(",")) + "50")
    imported("ucsf-pdgm", ucsf(tmp_path, "UCSF-PDGM-0001"), table)
    assert kept(tmp_path) == [{"age": "50"}]


@pytest.mark.parametrize("header", ["split", "Dataset", "Fold", "Seg", "T1ce", "DWI", "ISUP", "Gleason", "point_lps"])
def test_a_kept_column_is_never_taken_for_one_of_ours(tmp_path, header):
    ucsf(tmp_path, "UCSF-PDGM-0001")
    before, _ = imported("ucsf-pdgm", tmp_path, written(tmp_path / "t.csv", "ID,IDH", "UCSF-PDGM-001,WT"))
    table = written(tmp_path / "t.csv", f"ID,IDH,{header}", "UCSF-PDGM-001,WT,test")
    assert imported("ucsf-pdgm", tmp_path, table)[0] == before
    assert [cell for name, cell in kept(tmp_path)[0].items() if name.startswith("source_")] == ["test"]


def test_tables_that_disagree(tmp_path):
    one = written(tmp_path / "1.csv", "ID,Age,Sex,split", "a,56,F,train", "b,60,M,test")
    two = written(tmp_path / "2.csv", "ID,age,gender,set", "a,56.0,female,Training", "b,70,NA,")
    _, printed = imported("folder", cohort(tmp_path, "ab"), one, two)
    assert [list(row.values()) for row in kept(tmp_path)] == [["train", "56", "female"], ["test", "", "male"]]
    assert "case b: 1.csv, line 3 says 60 but 2.csv, line 3 says 70" in printed
    with pytest.raises(UserError, match=r"split: 1\.csv, line 2 says train but 2\.csv, line 2 says test"):
        imported("folder", tmp_path, one, written(two, "ID,split", "a,test"))


def test_real_brain_tables(tmp_path):
    rows = rows_of(table := real_table("UCSF-PDGM-metadata_v2.csv"))
    imported("ucsf-pdgm", ucsf(tmp_path / "a", *(row["ID"] for row in rows)), table)
    assert [(row["age"], row["grade"]) for row in kept(tmp_path / "a")] == [
        (row["Age at MRI"], row["WHO CNS Grade"]) for row in rows
    ]
    rows = rows_of(table := real_table("UPENN-GBM_clinical_info_v2.1.csv"))
    imported("upenn-gbm", upenn(tmp_path / "b", *(row["ID"] for row in rows)), table)
    rows = rows_of(table := real_table("name_mapping.csv"))
    brats(tmp_path / "c", *(row["BraTS_2019_subject_ID"] for row in rows))
    imported("brats", tmp_path / "c", table, real_table("MTTU-Net_IDH_train_data.csv"))
    assert set(kept(tmp_path / "c")[0]) == {"grade", "age", "sex", "histology", "idh"}
    assert [Counter(row["sex"] for row in kept(tmp_path / name)) for name in "abc"] == [
        {"male": 299, "female": 202},
        {"male": 405, "female": 266},
        {"male": 91, "female": 76, "": 168},
    ]


def test_the_real_marksheet_gives_no_lists_of_lesions(tmp_path):
    mask(scans(tmp_path, "10000_1000000"), "10000_1000000", filled(2))
    imported("pi-cai", tmp_path, table := real_table("marksheet.csv"))
    (row,) = kept(tmp_path)
    assert (row["age"], row["psa"], row["grade_group"]) == ("73", "7.7", "2")
    assert not any(name.startswith("lesion") or name.endswith("_id") for name in row)
    with pytest.raises(UserError, match="lesion_PIRADS cannot be the label"):
        imported("pi-cai", tmp_path, table, columns="{label:lesion_PIRADS}")
