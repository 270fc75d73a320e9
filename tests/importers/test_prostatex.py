import re
from pathlib import Path

import numpy as np
import pytest
from lesionkit.errors import UserError
from lesionkit.imaging.volume import LPS_TO_RAS, Volume
from lesionkit.importers import prostatex_series
from lesionkit.importers.build import build_manifest

from tests.dicom import write_series
from tests.helpers import sample_data
from tests.importers.trees import cases_of, imported, label_counts, patients_of, real_table, rows_of, touch, written

FINDINGS, GRADES = "ProstateX-Findings-Train.csv", "thirdparty_ProstateX2_2-Final-with-Ktrans.csv"


def series(folder, name, lowest_slice=0):
    """A scan from -4 to 3 mm in the plane, and 4 mm high."""
    affine = np.eye(4)
    affine[:3, 3] = -4, -4, lowest_slice
    write_series(folder / name, np.ones((8, 8, 4)), affine)


def chosen(case):
    return tuple("/".join(Path(case.inputs[name]).parts[-2:]) for name in ("t2", "adc"))


def test_findings_are_told_apart_and_joined_by_position(tmp_path):
    names = ["4.000000-t2tsetra-1", "5.000000-t2tsesag-1", "7.000000-ep2dADC-1", "8.000000-ep2dCALCBVAL-1"]
    touch(tmp_path, *(f"PROSTATEx/ProstateX-0001/study/{name}/1.dcm" for name in names))
    touch(tmp_path, "PROSTATEx/ProstateX-0002/study/4-t2tsetra-1/1.dcm")
    findings = written(
        tmp_path / "findings.csv",
        "ProxID,fid,pos,ClinSig",
        "ProstateX-0001,1,-1 2 3,FALSE",
        "ProstateX-0001,1,-9.12345 2 3,TRUE",
        "ProstateX-0002,1,1 2 3,TRUE",
    )
    grades = written(tmp_path / "grades.csv", "ProxID,fid,pos,ggg", "ProstateX-0001,1,-9.123 2 3,4")
    cases, printed = imported("prostatex", tmp_path, findings, grades)
    assert [(name, case.inputs["point_lps"], case.label) for name, case in cases.items()] == [
        ("ProstateX-0001_1", "-1 2 3", None),
        ("ProstateX-0001_2", "-9.12345 2 3", "high"),
    ]
    assert chosen(cases["ProstateX-0001_1"]) == (f"study/{names[0]}", f"study/{names[2]}")
    assert "no adc series: ProstateX-0002_1" in printed
    cases, _ = imported("prostatex", tmp_path, findings, grades, task="significance")
    assert [case.label for case in cases.values()] == ["insignificant", "significant"]


def test_the_last_series_that_covers_the_finding_is_chosen_from_its_own_study(tmp_path):
    for name, height in (("9-t2tsetra-1", 0), ("10-t2tsetra-1", 0), ("11-t2tsetra-1", 20), ("7-ADC-1", 0)):
        series(tmp_path / "ProstateX-0001/a", name, height)
    for name in ("4-t2tsetra-1", "7-ADC-1"):
        series(tmp_path / "ProstateX-0001/b", name, 50)
    findings = written(tmp_path / "f.csv", "ProxID,pos", *(f"ProstateX-0001,1 1 {height}" for height in (2, 52, 99)))
    cases, printed = imported("prostatex", tmp_path, findings)
    assert list(map(chosen, cases.values())) == [("a/10-t2tsetra-1", "a/7-ADC-1"), ("b/4-t2tsetra-1", "b/7-ADC-1")]
    row = rows_of(tmp_path / "manifest.csv")[0]
    assert (row["t2_series"], row["t2_candidates"]) == ("10", "9 10 11")
    assert "not just one covers the finding: ProstateX-0001_3" in printed


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "needs its table of findings"),
        (["ProxID,ijk", "ProstateX-0001,1 2 3"], "lacks the column pos"),
        (["ProxID,pos", "ProstateX-0001,1 2"], "line 2, column pos: .* three numbers"),
        (["ProxID,pos,ggg", "ProstateX-0001,1 2 3,7"], "line 2 .* unknown grade_group '7'"),
    ],
)
def test_bad_findings(tmp_path, lines, message):
    touch(tmp_path, "ProstateX-0001/s/4-t2tsetra-1/1.dcm", "ProstateX-0001/s/7-ADC-1/1.dcm")
    with pytest.raises(UserError, match=message):
        imported("prostatex", tmp_path, *([written(tmp_path / "f.csv", *lines)] if lines else []))


def test_real_descriptions_are_recognised():
    found = {"t2": set(), "adc": set(), "dwi": set(), None: set()}
    for row in rows_of(real_table("ProstateX-Images-Train.csv")):
        found[prostatex_series.sequence_of(row["DCMSerDescr"])].add(row["DCMSerDescr"])
    assert found["t2"] == {"t2_tse_tra", "t2_tse_tra_Grappa3"}
    assert len(found["adc"]) == len(found["dwi"]) == 5
    assert {name for name in found[None] if "ADC" in name} == {"ADC_S3_1", "ADC_S3_2"}


def test_real_tables_with_the_geometry_that_the_images_table_states(tmp_path, monkeypatch):
    volumes = {}
    for row in rows_of(real_table("ProstateX-Images-Train.csv")):
        if prostatex_series.sequence_of(row["DCMSerDescr"]):
            affine = LPS_TO_RAS @ np.array(row["WorldMatrix"].split(","), float).reshape(4, 4)
            # The table names no study. The two of patient 0025 lie far apart.
            study = "low" if row["ProxID"].endswith("0025") and affine[2, 3] < -30 else "study"
            name = f"{row['ProxID']}/{study}/{row['DCMSerNum']}.000000-{re.sub(r'[ _]', '', row['DCMSerDescr'])}-1"
            shape = tuple(map(int, row["Dim"].split("x")[:3]))
            volumes[touch(tmp_path / name, "1.dcm")] = Volume(np.broadcast_to(0, shape), affine)
    monkeypatch.setattr(prostatex_series, "read_volume", volumes.get)
    cases, _ = imported("prostatex", tmp_path, real_table(FINDINGS), task="significance")
    assert (label_counts(cases), len(patients_of(cases))) == ({"significant": 76, "insignificant": 254}, 204)
    build_manifest("prostatex", tmp_path, [real_table(FINDINGS)], output=tmp_path / "3.csv", sequences=["t2", "dwi"])
    assert sum("CALCBVAL" in row["dwi"] for row in rows_of(tmp_path / "3.csv")) == 330
    assert len({chosen(case) for case in cases.values() if case.patient_id == "ProstateX-0025"}) == 2
    cases, _ = imported("prostatex", tmp_path, real_table(FINDINGS), real_table(GRADES))
    assert label_counts(cases) == {"low": 36, "medium": 61, "high": 15, None: 218}


@pytest.mark.parametrize("task", ["risk", "significance"])
def test_real_scans_give_the_known_manifests(tmp_path, task):
    def described(cases):
        return {name: (c.patient_id, c.label, c.inputs["point_lps"], chosen(c)) for name, c in cases.items()}

    known = sample_data("prostatex", f"{task}.csv")
    tables = real_table(FINDINGS), real_table(GRADES)
    cases, _ = imported("prostatex", known.parent, *tables, task=task, output=tmp_path / "manifest.csv")
    assert described(cases) == described(cases_of(known, task))
    assert all(Path(case.inputs["t2"]).is_dir() for case in cases.values())
