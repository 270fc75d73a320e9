import sys
from pathlib import Path

import pytest
from lesionkit import cli

from tests.importers.trees import cases_of, labels_of, rows_of, ucsf, written


@pytest.fixture
def manifest(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds the cohort 1e3 and two tables, and gives what it prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli.logging, "basicConfig", lambda **_: None)
    ucsf(tmp_path / "1e3", "UCSF-PDGM-0001", "UCSF-PDGM-0002")
    written(tmp_path / "a.csv", "ID,IDH", "UCSF-PDGM-001,WT")
    written(tmp_path / "b.csv", "ID,IDH", "UCSF-PDGM-002,mutant")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["lesionkit", "manifest", *line.split()])
        cli.main()
        return capsys.readouterr().out

    return run


def test_paths_start_at_the_manifests_true_folder(manifest, tmp_path):
    (tmp_path / "far/away").mkdir(parents=True)
    Path("link").symlink_to("far/away")
    assert "1 wildtype, 1 mutant" in manifest("UCSF_PDGM 1e3 --labels a.csv,b.csv --output link/cases.csv")
    assert rows_of(Path("link/cases.csv"))[0]["t2"].startswith("../../1e3/")
    assert all(Path(case.inputs["t2"]).is_file() for case in cases_of("link/cases.csv", "idh").values())


def test_columns_name_the_users_headers(manifest):
    written(Path("c.csv"), "Scan,Result", "UCSF-PDGM-001,mutant")
    assert "0 wildtype, 1 mutant" in manifest("ucsf-pdgm 1e3 --labels c.csv --columns {case_id:Scan,label:Result}")


def test_a_different_manifest_is_replaced_only_on_request(manifest):
    manifest("ucsf-pdgm 1e3")
    assert "is up to date" in manifest("ucsf-pdgm 1e3")
    with pytest.raises(SystemExit, match="exists, and differs"):
        manifest("ucsf-pdgm 1e3 --labels a.csv --overwrite false")
    assert set(labels_of(cases_of("1e3/manifest.csv", "idh")).values()) == {None}
    manifest("ucsf-pdgm 1e3 --labels a.csv --overwrite true")
    assert cases_of("1e3/manifest.csv", "idh")["UCSF-PDGM-0001"].label == "wildtype"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("picai 1e3", "Did you mean pi-cai"),
        ("egd nowhere", "There is no folder nowhere"),
        ("egd 1e3", "no complete case of egd, whose files are named like EGD-0001/FLAIR"),
        ("ucsf-pdgm 1e3 --labels c.csv", "There is no file c.csv"),
        ("ucsf-pdgm 1e3 --task risk", "Valid: idh, subtypes, tumor_type"),
        ("ucsf-pdgm 1e3 --masks 1e3", "--masks does not apply"),
        ("ucsf-pdgm 1e3 --time_points last", "Valid: first, all"),
        ("ucsf-pdgm 1e3 --output 1e3", "must name a .csv file"),
        ("ucsf-pdgm 1e3 --labels a.csv --output a.csv --overwrite true", "is one of the tables"),
        ("ucsf-pdgm 1e3 --labels a.csv --output 1e3/../a.csv --overwrite true", "is one of the tables"),
        ("ucsf-pdgm 1e3 --labels a.csv --columns {label:grade}", "no table in --labels has that column"),
        ("ucsf-pdgm 1e3 --labels a.csv --columns {patient_id:ID}", "Valid: case_id, label"),
        ("prostatex 1e3 --labels a.csv", "no header row with the column proxid"),
        ("egd 1e3 --sequences [t2,dwi]", "Valid: flair, t2, t1, t1c"),
        ("folder 1e3 --sequences t1c,T1ce", "t1c twice"),
        ("folder 1e3 --sequences t2,label", "cannot be called"),
        ("folder 1e3 --sequences t2 --optional_sequences t1", "Valid: t2"),
        ("ucsf-pdgm 1e3 --labels a.csv --classes G2,G3", "Name their column"),
        ("ucsf-pdgm 1e3 --labels a.csv --columns {label:IDH} --classes [G2]", "two or more"),
    ],
)
def test_mistakes_get_a_plain_message(manifest, line, message):
    with pytest.raises(SystemExit, match=message):
        manifest(line)
