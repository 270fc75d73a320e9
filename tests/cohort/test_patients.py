import logging

import pytest
from lesionkit import findings
from lesionkit.cohort.case import Case
from lesionkit.cohort.columns import parse_columns
from lesionkit.cohort.duplicates import merge_duplicates
from lesionkit.cohort.grades import ProstateLabels
from lesionkit.cohort.labels import Labels
from lesionkit.errors import UserError

from tests.cohort.sheets import as_csv, as_json, as_objects, as_xlsx, read, table, with_column

PAIRS = [f"P0{n}" for n in range(1, 7) for _ in range(2)]


def patients(folder, header, values, replacing="patient_id", **options):
    return [
        case.patient_id for case in read(as_csv(folder, with_column(table(), header, values, replacing)), **options)
    ]


@pytest.mark.parametrize("cell", ["", "NA", "-", "?", '"', "〃", "same", "Unknown", "#N/A", "1.23457E+11", "1,2E+11"])
def test_a_patient_id_that_names_nobody_is_refused(tmp_path, cell):
    with pytest.raises(UserError, match=r"line 3 \(case c1\): patient_id"):
        patients(tmp_path, "patient_id", ["P01", cell, "P02"])


def test_without_patients_each_case_is_one_and_its_id_stays_as_typed(tmp_path):
    assert patients(tmp_path, "patient_id", ["", ""]) == ["c0", "c1"]
    ids = ["NA", "None", "nan", "1_1", "11"]
    rows = with_column(with_column(table(), "case_id", ids, "case_id"), "patient_id", ids, "patient_id")
    for path in (as_csv(tmp_path, rows), as_xlsx(tmp_path, rows), as_json(tmp_path, as_objects(rows))):
        assert [(case.case_id, case.patient_id) for case in read(path)] == list(zip(ids, ids, strict=True))


@pytest.mark.parametrize(
    "spellings",
    [
        ["007", "7", "7.0", "7,00", "'007", "7E+00", "\uff17"],
        ["P-01", "P01", "p 1", "P_001", "P\u200b01", "P\u201101", "P01\u00a0"],
        ["1234567", "1.234567E+06", "123\u200b4567"],
        ["José", "JOSE", "Jose\u0301"],
    ],
)
def test_spellings_of_one_id_are_one_patient(tmp_path, spellings):
    with findings.collecting():
        assert patients(tmp_path, "patient_id", spellings) == [spellings[0]] * len(spellings)
        assert "count as the same patient" in findings.so_far()[0].summary


def test_different_ids_stay_apart_and_unclear_ones_are_refused(tmp_path):
    ids = ["1-11", "11-1", "1.1", "1.10", "7.0", "70", "A7", "B7", "7A", "1e3", "1000", "王"]
    assert patients(tmp_path, "patient_id", ids) == ids
    with pytest.raises(UserError, match="123-456 and 123456 may or may not be one patient"):
        patients(tmp_path, "patient_id", ["123-456", "123456"])


@pytest.mark.parametrize("header", ["MRN", "Patient No.", "pid", "Pt ID", "PatientNumber", "Subject code", "Patient #"])
def test_known_names_of_the_patient_column(tmp_path, header):
    assert patients(tmp_path, header, PAIRS) == PAIRS


def test_our_own_names_win_and_unused_columns_are_logged(tmp_path, caplog):
    rows = with_column(with_column(table(), "MRN", range(12)), "Set", ["Test"] * 12)
    assert {case.split for case in read(as_csv(tmp_path, rows))} == {"test"}
    with caplog.at_level(logging.INFO, "lesionkit"):
        cases = read(as_csv(tmp_path, with_column(rows, "split", ["train"] * 12)))
    assert [(case.patient_id, case.split) for case in cases] == [(patient, "train") for patient in PAIRS]
    assert "not used: notes, MRN, Set." in caplog.text
    assert read(as_csv(tmp_path, with_column(table(), "set", "AB")))[0].split is None


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("Patient name", "aabbccddeeff"),
        ("Hospital No", range(12)),
        ("Study ID", "112233445566"),
        ("who", PAIRS),
        ("Akte", [4830011, 4830011, *range(5120000, 5120010)]),
        ("Fall", [101 + n // 2 for n in range(12)]),
    ],
)
def test_a_column_that_may_be_the_patient_is_refused_until_columns_settles_it(tmp_path, header, values):
    with pytest.raises(UserError, match=f"'{header}' may say who the patient is"):
        patients(tmp_path, header, values)
    assert patients(tmp_path, header, values, columns={"patient_id": header}) == list(map(str, values))
    assert len(set(patients(tmp_path, header, values, columns={"patient_id": "case_id"}))) == 12


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("patient_age", [60, 61, 62, 63, 64, 65] * 2),
        ("Patient sex", "MF" * 6),
        ("WHO", ["G2", "G3", "G4"] * 4),
        ("site_id", ["S01", "S02", "S03"] * 4),
        ("lesion_id", "123" * 4),
        ("accession", range(100000, 100012)),
        ("operated", ["2019-07-02", "3/4/2020", "2021"] * 4),
        ("TR", ["4.25", "4.5", "12 ms"] * 4),
        ("Ki67", [5, 10, 20, 30, 40, 80] * 2),
        ("dwi", ["p01/dwi.nii.gz", "p02/dwi.nii.gz"] * 6),
    ],
)
def test_clinical_columns_are_no_patients(tmp_path, header, values):
    assert patients(tmp_path, header, values) == [f"c{n}" for n in range(12)]


def test_columns_names_any_column_in_any_format(tmp_path):
    header = ["Scan no", "Who", "Axial (mm)", "ROI", "grade", "Magnet", "label"]
    columns = dict(zip(table()[0][:6], header, strict=False)) | {"domain": "magnet"}
    rows, clean = [header, *table()[1:]], read(as_csv(tmp_path, table()))
    for path in (as_csv(tmp_path, rows), as_xlsx(tmp_path, rows), as_json(tmp_path, as_objects(rows))):
        assert read(path, columns=columns) == clean
        with pytest.raises(UserError, match=r"'MRN' for patient_id.*It has: Scan no, Who"):
            read(path, columns=columns | {"patient_id": "MRN"})
    with pytest.raises(UserError, match=r"cannot be 'lable'. Valid: case_id, patient_id, t2, .*mean label"):
        read(path, columns={"lable": "grade"})


def test_pooled_manifests_may_differ_in_a_chosen_header(tmp_path):
    other = with_column(table(), "Who", PAIRS, "patient_id")
    paths = [as_csv(tmp_path, table()[:4], "a.csv"), as_csv(tmp_path, [other[0], *other[4:]], "b.csv")]
    assert [case.patient_id for case in read(paths, columns={"patient_id": "Who"})] == PAIRS
    cases = read(paths, columns={"patient_id": "case_id"})
    assert [case.patient_id for case in cases[:5]] == ["P01", "P01", "P02", "c3", "c4"]


@pytest.mark.parametrize(
    "typed",
    [
        "{patient_id:Patient No,label:Grade (WHO, 2021)}",
        " patient_id: Patient No, label = Grade (WHO, 2021), ",
        """{"patient_id": "Patient No", 'label': 'Grade (WHO, 2021)'}""",
        {"Patient ID": "Patient No", "label": "Grade (WHO, 2021)"},
    ],
)
def test_columns_as_users_type_it(typed):
    assert parse_columns(typed) == {"patient_id": "Patient No", "label": "Grade (WHO, 2021)"}


@pytest.mark.parametrize("typed", ["MRN", "{label:}", "label:a,label:b", ["MRN"], True, {"label": None}])
def test_mistyped_columns_are_refused(typed):
    with pytest.raises(UserError, match="columns"):
        parse_columns(typed)


def test_spellings_of_domains_and_numbers(tmp_path):
    rows = with_column(table(), "domain", ["3T", "3t", "3 T", "3.0 Tesla", "1.5T", "1,5 t", "15T"], "domain")
    cases = read(as_csv(tmp_path, with_column(rows, "fold", ["2E+00", "2", "0.0", "0", "1.00E+01", "10", "1"])))
    assert [case.domain for case in cases] == ["3T"] * 4 + ["1.5T"] * 2 + ["15T"]
    assert [case.fold for case in cases] == [2, 2, 0, 0, 10, 10, 1]
    assert ProstateLabels(["low", "medium", "high"])({"grade_group": "2E+00"}) == "medium"
    assert [Labels(["no", "yes"])({"label": typed}) for typed in ("1E+00", "0.00e+00", "-1E+00")] == ["yes", "no", None]
    assert [Labels(["1", "2"])({"label": typed}) for typed in ("1.0", "2E+00")] == ["1", "2"]


def test_one_lesion_has_one_label_but_one_scan_may_have_several():
    def merge(*lesions):
        cases = [Case(str(n), "p", label=label, manifest=manifest) for n, (manifest, label, _) in enumerate(lesions)]
        centers = {str(n): (x, 0, 0) for n, (_, _, x) in enumerate(lesions)}
        return merge_duplicates(cases, dict.fromkeys(centers, "scan"), centers)

    assert len(merge((0, "low", 0), (0, "high", 6), (1, "low", 1), (1, "high", 7), (1, None, 0))) == 5
    assert len(merge((0, "low", 0), (1, "high", 30))) == 2
    for second in ((1, "high", 4), (0, "high", 0)):
        with pytest.raises(UserError, match="0 is low, but 1 is high"):
            merge((0, "low", 0), second)


def test_one_shared_sequence_makes_one_patient():
    cases = [Case("a", "a", {"t1": "/x"}), Case("b", "b", manifest=1), Case("c", "c", {"t1": "/x"}, manifest=2)]
    merged = merge_duplicates(cases, {"a": ["1", "2"], "b": ["3", "2"], "c": "4"})
    assert [case.patient_id for case in merged] == ["a"] * 3
