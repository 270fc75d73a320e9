from pathlib import Path

import pandas as pd
import pytest
from lesionkit.errors import UserError

from tests.helpers import sample_data
from tests.importers.trees import (
    brats,
    brats_2023,
    cases_of,
    imported,
    label_counts,
    labels_of,
    patients_of,
    real_table,
    rows_of,
    touch,
    tree,
    ucsf,
    upenn,
    written,
)

UCSF_HEADER = "ID,Final pathologic diagnosis (WHO 2021),IDH,BraTS21 ID"


def file_names(case):
    return {column: Path(path).name for column, path in case.inputs.items()}


def test_brats_idh_comes_through_the_name_mapping(tmp_path):
    brats(tmp_path / "HGG", "Brats18_TCIA01_1_1", "Brats18_CBICA_AAB_1")
    brats(tmp_path / "LGG", "BraTS19_TCIA09_2_1")
    mapping = written(
        tmp_path / "name_mapping.csv",
        "Grade,BraTS_2018_subject_ID,TCGA_TCIA_subject_ID,BraTS_2019_subject_ID",
        "HGG,Brats18_TCIA01_1_1,TCGA-00-0001,BraTS19_TCIA01_1_1",
        "HGG,Brats18_CBICA_AAB_1,NA,BraTS19_CBICA_AAB_1",
        "LGG,NA,TCGA-00-0002,BraTS19_TCIA09_2_1",
    )
    tcga = written(tmp_path / "tcga.csv", "TCIA_Subject_ID,IDH_status", "TCGA-00-0001,WT", "TCGA-00-0002,Mutant")
    cases, _ = imported("brats", tmp_path, tcga, mapping)
    assert {case_id: (case.label, case.domain) for case_id, case in cases.items()} == {
        "Brats18_TCIA01_1_1": ("wildtype", "TCIA01"),
        "Brats18_CBICA_AAB_1": (None, "CBICA"),
        "BraTS19_TCIA09_2_1": ("mutant", "TCIA09"),
    }
    assert len(patients_of(cases)) == 3
    assert "No case has a label" in imported("brats", tmp_path, tcga)[1]


def test_brats_2023_time_points_are_one_patient_and_metastases_are_no_gliomas(tmp_path):
    brats_2023(tmp_path, "BraTS-GLI-00008-000", "BraTS-GLI-00008-001", "BraTS-MET-00008-000")
    cases, _ = imported("brats", tmp_path, task="tumor_type")
    assert [(case.patient_id, case.label) for case in cases.values()] == [
        ("BraTS2021_00008", "glioma"),
        ("BraTS2021_00008", "glioma"),
        ("BraTS-MET-00008", "metastasis"),
    ]
    cases, printed = imported("brats", tmp_path, task="idh", time_points="first")
    assert list(cases) == ["BraTS-GLI-00008-000"]
    assert "not a glioma" in printed


def test_the_2023_mapping_joins_all_years_of_brats(tmp_path):
    brats(tmp_path, "Brats18_CBICA_AAB_1", "BraTS20_Training_001", "BraTS2021_00002", "BraTS2021_00003")
    brats_2023(tmp_path, "BraTS-GLI-00002-001")
    mapping = written(
        tmp_path / "mapping.csv",
        "BraTS2023,BraTS2021,BraTS2020,BraTS2018,Local ID ",
        "BraTS-GLI-00002-000,BraTS2021_00002,BraTS20_Training_001,Brats18_CBICA_AAB_1,TCGA-00-0001",
        "BraTS-GLI-00002-001,BraTS2021_00003,N/A,N/A,",
    )
    cases, _ = imported("brats", tmp_path, mapping, written(tmp_path / "tcga.csv", "ID,IDH", "TCGA-00-0001,WT"))
    assert (label_counts(cases), patients_of(cases)) == ({"wildtype": 5}, {"BraTS2021_00002"})


def test_second_scans_of_brats_2021_are_kept_only_with_their_patient(tmp_path):
    names = [f"BraTS2021_{number:05}" for number in (97, 1537, 1538, 1600, 1610, 1656, 1657)]
    brats(tmp_path, *names)
    sites = written(tmp_path / "sites.csv", "BraTS2021,Site No (origin),Local ID", *(f"{n},18,N/A" for n in names))
    for tables in ([], [sites]):
        cases, printed = imported("brats", tmp_path, *tables)
        assert list(cases) == ["BraTS2021_00097", "BraTS2021_01537", "BraTS2021_01657"]
        assert all(name in printed for name in names[2:6])
    rows = ["BraTS-GLI-00097-001,BraTS2021_01538", "BraTS-GLI-01610-000,BraTS2021_01610"]
    links = written(tmp_path / "links.csv", "BraTS2023,BraTS2021", *rows)
    cases, _ = imported("brats", tmp_path, links)
    assert [case.patient_id[-4:] for case in cases.values()] == ["0097", "1537", "0097", "1610", "1657"]
    assert cases.keys() - imported("brats", tmp_path, links, time_points="first")[0].keys() == {"BraTS2021_01538"}
    later = brats_2023(tmp_path / "2023", "BraTS-GLI-00097-001", "BraTS-GLI-01610-000")
    assert patients_of(imported("brats", later)[0]) == {"BraTS2021_00097", "BraTS2021_01610"}


def test_a_local_id_joins_patients_only_within_its_site_and_cohort(tmp_path):
    rows = ["A,1,W7", "A,1,w7", "A,2,W7", "B,1,W7", "A,1,N/A", "A,1,N/A", "A,1,private", "A,1,private"]
    rows += ["A,1,Patient-001", "A,2,Patient-001"]
    names = [f"BraTS2021_{number:05}" for number in range(len(rows))]
    header = "BraTS2021,Cohort Name (if publicly available),Site No (origin),Local ID\u00a0"
    table = written(tmp_path / "map.csv", header, *map(",".join, zip(names, rows, strict=True)))
    cases, _ = imported("brats", brats(tmp_path, *names), table)
    assert [case.patient_id for case in cases.values()] == [names[0], names[0], *names[2:]]
    assert [case.domain for case in cases.values()] == [row.split(",")[1] for row in rows]


@pytest.mark.parametrize("kind", ["GLI", "MET"])
def test_scans_from_after_treatment_come_on_request_and_without_the_cavity(tmp_path, kind):
    before, *after = (f"BraTS-{kind}-00005-{time}" for time in ("001", "100", "101"))
    brats_2023(tmp_path, before, *after)
    cases, printed = imported("brats", tmp_path, task="tumor_type")
    assert list(cases) == [before]
    assert "Left out 2, from after treatment" in printed
    cases, _ = imported("brats", tmp_path, task="tumor_type", time_points="all")
    assert [case.inputs.get("mask_value") for case in cases.values()] == [None, "1,2,3", "1,2,3"]
    assert len(patients_of(cases)) == 1


def test_incomplete_and_twice_unpacked_cases_are_listed(tmp_path):
    brats(tmp_path / "a", "BraTS2021_00001", "BraTS2021_00002", "BraTS20_Training_355")
    brats(tmp_path / "b", "BraTS2021_00002")
    (tmp_path / "a/BraTS2021_00001/BraTS2021_00001_seg.nii.gz").unlink()
    odd = tmp_path / "a/BraTS20_Training_355"
    (odd / "BraTS20_Training_355_seg.nii.gz").rename(odd / "W39_1998.09.19_Segm.nii")
    touch(odd, "._W39_1998.09.19_Segm.nii")
    (odd / "loop").symlink_to(tmp_path)
    cases, printed = imported("brats", tmp_path)
    assert list(cases) == ["BraTS20_Training_355"]
    assert "Left out 1, no mask: BraTS2021_00001" in printed
    assert "several files could be flair:\n  BraTS2021_00002 (a/" in printed


@pytest.mark.parametrize("on_disk", ["UCSF-PDGM-0315", "UCSF-PDGM-0433_FU007d"])
@pytest.mark.parametrize("in_table", ["UCSF-PDGM-315", "UCSF-PDGM-0433_FU007d"])
def test_a_ucsf_follow_up_keeps_its_patient_under_either_name(tmp_path, on_disk, in_table):
    ucsf(tmp_path, on_disk, "UCSF-PDGM-0433")
    touch(
        tmp_path, f"{on_disk}_nifti/{on_disk}_T1c_bias.nii.gz", f"{on_disk}_nifti/{on_disk}_brain_segmentation.nii.gz"
    )
    table = written(tmp_path / "ucsf.csv", UCSF_HEADER, f"{in_table},,IDH1 p.R132H,", "UCSF-PDGM-433,,mutated (NOS),")
    cases, _ = imported("ucsf-pdgm", tmp_path, table)
    assert (label_counts(cases), patients_of(cases)) == ({"mutant": 2}, {"UCSF-PDGM-0433"})
    assert file_names(cases[on_disk])["t1c"] == f"{on_disk}_T1c.nii.gz"
    assert list(imported("ucsf-pdgm", tmp_path, table, time_points="first")[0]) == ["UCSF-PDGM-0433"]


def test_ucsf_subtypes_and_pooling_with_brats(tmp_path):
    one, other = ucsf(tmp_path / "u", "UCSF-PDGM-0001", "UCSF-PDGM-0002"), brats(tmp_path / "b", "BraTS2021_00009")
    table = written(
        tmp_path / "ucsf.csv",
        UCSF_HEADER,
        'UCSF-PDGM-001,"Glioblastoma, IDH-wildtype",wildtype,BraTS2021_00009',
        'UCSF-PDGM-002,"Astrocytoma, IDH-wildtype",wildtype,',
    )
    imported("ucsf-pdgm", one, table, task="subtypes")
    imported("brats", other, task="subtypes")
    pooled = cases_of([one / "manifest.csv", other / "manifest.csv"], "subtypes")
    assert [(case.patient_id, case.label) for case in pooled.values()] == [
        ("BraTS2021_00009", "glioblastoma"),
        ("UCSF-PDGM-0002", None),
        ("BraTS2021_00009", None),
    ]


def test_upenn_prefers_corrected_masks_and_placeholders_join_no_patients(tmp_path):
    upenn(tmp_path, "UPENN-GBM-00001_11", "UPENN-GBM-00001_21", "UPENN-GBM-00002_11")
    touch(tmp_path, "images_segm/UPENN-GBM-00001_11_segm.nii.gz")
    brats(tmp_path, "BraTS2021_00007", "BraTS2021_00008")
    crosswalk = written(
        tmp_path / "crosswalk.csv",
        "Site ID,PatientID on TCIA Radiology Portal,BraTS2021 ID",
        "1,UPENN-GBM-00001_11,BraTS2021_00005",
        "4,new-not-previously-in-TCIA,BraTS2021_00007",
        "5,new-not-previously-in-TCIA,BraTS2021_00008",
    )
    cases, _ = imported("upenn-gbm", tmp_path, crosswalk)
    assert [(case.patient_id, file_names(case)["mask"], case.domain) for case in cases.values()] == [
        ("BraTS2021_00005", "UPENN-GBM-00001_11_segm.nii.gz", "UPenn"),
        ("BraTS2021_00005", "UPENN-GBM-00001_21_automated_approx_segm.nii.gz", "UPenn"),
        ("UPENN-GBM-00002", "UPENN-GBM-00002_11_automated_approx_segm.nii.gz", "UPenn"),
    ]
    cases, _ = imported("brats", tmp_path, crosswalk)
    assert {case.patient_id: case.domain for case in cases.values()} == {"BraTS2021_00007": "4", "BraTS2021_00008": "5"}


def test_egd_from_its_workbook(tmp_path):
    names = [f"EGD-000{number}" for number in range(1, 7)]
    tree(tmp_path, names, "SUBJECTS/{case}/{word}.nii.gz", "FLAIR T2 T1 T1GD MASK")
    markers = {"IDH": [0, 0, 1, 1, 1, -1], "1p19q": [0, 0, 1, 0, -1, -1], "Grade": [4, 2, 2, 3, 2, 4]}
    pd.DataFrame({"Subject": names} | markers).to_excel(table := tmp_path / "labels.xlsx", index=False)
    cases, _ = imported("egd", tmp_path, table)
    assert list(labels_of(cases).values()) == ["wildtype", "wildtype", "mutant", "mutant", "mutant", None]
    assert file_names(cases["EGD-0001"])["t1c"] == "T1GD.nii.gz"
    scanners = written(tmp_path / "clinical.csv", "Subject,Field", "EGD-0001,1.5", "EGD-0002,3", "EGD-0003,-1")
    cases, printed = imported("egd", tmp_path, table, scanners)
    assert [case.domain for case in cases.values()] == ["1.5", "3", None, None, None, None]
    assert "with the skull" in printed
    cases, _ = imported("egd", tmp_path, table, task="subtypes")
    assert list(labels_of(cases).values()) == ["glioblastoma", None, "oligodendroglioma", "astrocytoma", None, None]


def test_lumiere_takes_the_first_time_point(tmp_path):
    visits = ["001/week-000-1", "001/week-000-2", "001/week-044", "002/week-000", "003/week-012"]
    atlas = "Imaging/Patient-{case}/DeepBraTumIA-segmentation/atlas"
    tree(tmp_path, visits, atlas + "/skull_strip/{word}_skull_strip.nii.gz", "flair t2 t1 ct1")
    tree(tmp_path, visits, atlas + "/segmentation/{word}.nii.gz", "seg_mask")
    touch(tmp_path, "Imaging/Patient-003/week-000/CT1.nii.gz")
    table = written(
        tmp_path / "pathology.csv",
        "Patient,IDH (WT: wild type)",
        "Patient-001,R132H mut",
        'Patient-002,"IDH1 neg, Sequencing required"',
        "Patient-003,wt",
    )
    cases, printed = imported("lumiere", tmp_path, table)
    assert labels_of(cases) == {"Patient-001_week-000-1": "mutant", "Patient-002_week-000": None}
    assert "no flair, t2, t1, t1c, mask: Patient-003_week-000" in printed
    cases, _ = imported("lumiere", tmp_path, table, time_points="all")
    assert (label_counts(cases), len(patients_of(cases))) == ({"mutant": 3, None: 1, "wildtype": 1}, 3)


def test_unknown_and_contradicted_labels_name_their_rows(tmp_path):
    ucsf(tmp_path, "UCSF-PDGM-0001", "UCSF-PDGM-0002")
    table = written(tmp_path / "t.csv", "ID,IDH", "UCSF-PDGM-001,maybe", "UCSF-PDGM-002,WT", "UCSF-PDGM-0002,mutant")
    with pytest.raises(UserError) as error:
        imported("ucsf-pdgm", tmp_path, table)
    assert "t.csv, line 2 (case UCSF-PDGM-0001): unknown label 'maybe'. Valid: wildtype, mutant" in str(error.value)
    assert "line 3 says wildtype but t.csv, line 4 says mutant" in str(error.value)
    assert not (tmp_path / "manifest.csv").exists()


def test_real_ucsf_table_alone_and_pooled_with_brats_2021(tmp_path):
    rows = rows_of(table := real_table("UCSF-PDGM-metadata_v2.csv"))
    one = ucsf(tmp_path / "u", *(row["ID"].replace("PDGM-", "PDGM-0") for row in rows))
    other = brats(tmp_path / "b", "BraTS2021_00000", *filter(None, (row["BraTS21 ID"] for row in rows)))
    subtypes, _ = imported("ucsf-pdgm", one, table, task="subtypes")
    assert label_counts(subtypes) == {"glioblastoma": 374, "astrocytoma": 90, "oligodendroglioma": 13, None: 24}
    cases, _ = imported("ucsf-pdgm", one, table)
    assert (label_counts(cases), len(patients_of(cases))) == ({"wildtype": 398, "mutant": 103}, 495)
    imported("brats", other)
    pooled = cases_of([one / "manifest.csv", other / "manifest.csv"], "idh").values()
    own = {case.patient_id for case in pooled if case.manifest == 0}
    shared = [case.patient_id for case in pooled if case.manifest == 1 and case.patient_id in own]
    # Two of the 298 scans are follow-ups of two others.
    assert (len(shared), len(set(shared))) == (298, 296)


def test_real_mapping_of_brats_2021_gives_sites_and_links(tmp_path):
    rows = rows_of(mapping := real_table("BraTS21-17_Mapping.csv"))
    tables = mapping, real_table("MTTU-Net_IDH_train_data.csv")
    new, old = (
        imported("brats", brats(tmp_path / year, *({row[year] for row in rows} - {"N/A"})), *tables)[0]
        for year in ("BraTS2021", "BraTS2018")
    )
    assert (len(new), len(patients_of(new)), len({case.domain for case in new.values()})) == (1132, 1130, 23)
    assert label_counts(new) == {"wildtype": 91, "mutant": 57, None: 1132 - 148}
    assert len(patients_of(old) & patients_of(new)) == 285


def test_real_upenn_table(tmp_path):
    table = real_table("UPENN-GBM_clinical_info_v2.1.csv")
    cases, _ = imported("upenn-gbm", upenn(tmp_path, *(row["ID"] for row in rows_of(table))), table)
    assert (label_counts(cases), len(patients_of(cases))) == ({"wildtype": 546, "mutant": 19, None: 106}, 630)


def test_real_tables_give_each_year_of_brats_the_same_patients(tmp_path):
    mapping, tcga = real_table("name_mapping.csv"), real_table("MTTU-Net_IDH_train_data.csv")
    labelled = []
    for table, column in ((mapping, "BraTS_2018_subject_ID"), (tcga, "BraTS_2020_ID")):
        folder = brats(tmp_path / column, *({row[column] for row in rows_of(table)} - {"NA"}))
        cases, _ = imported("brats", folder, mapping, tcga)
        assert label_counts(cases) == {"wildtype": 91, "mutant": 57, None: len(cases) - 148}
        labelled.append({case.patient_id: case.label for case in cases.values() if case.label})
    assert labelled[0] == labelled[1]


@pytest.mark.parametrize("cohort", ["brats", "folder"])
@pytest.mark.parametrize("task", ["idh", "tumor_type"])
def test_real_scans_give_the_known_manifests(tmp_path, cohort, task):
    def described(cases):
        return {
            name: (case.label, {k: Path(p).resolve() for k, p in case.inputs.items()}) for name, case in cases.items()
        }

    known = sample_data("brain", f"{task}.csv")
    tables = (
        [real_table("name_mapping.csv"), real_table("MTTU-Net_IDH_train_data.csv")] if cohort == "brats" else [known]
    )
    cases, _ = imported(cohort, known.parent, *tables, task=task, output=tmp_path / "manifest.csv")
    assert described({name: case for name, case in cases.items() if case.label}) == described(cases_of(known, task))
