"""The user's own labels, sequences and importer."""

import sys
from pathlib import Path

import pytest
from lesionkit import importers
from lesionkit.errors import UserError
from lesionkit.importers.build import build_manifest
from lesionkit.importers.cohorts import COHORTS

from tests.importers.test_picai import filled, mask, scans
from tests.importers.trees import brats_2023, imported, rows_of, touch, tree, ucsf, written

MINE = """
from lesionkit.importers.brain_layout import BrainLayout, brain_cohort, brain_files

MINE = brain_cohort(
    BrainLayout(
        r"(?P<patient>MINE-\\d+)_v\\d",
        brain_files("{case}_@", "FLAIR T2 T1 T1c", "{case}_mask"),
        {"site": "Here"},
    ),
    example="MINE-001_v1_FLAIR.nii.gz",
    label_tables="mine.csv",
)
"""


def built(cohort, folder, *tables, **options):
    build_manifest(cohort, folder, tables, overwrite=True, **options)
    return rows_of(folder / "manifest.csv")


@pytest.mark.parametrize(
    ("header", "cells", "classes", "labels"),
    [
        ("Grade", "g2 G3", "G2 G3", ["G2", "G3"]),
        ("WHO CNS Grade", "2.0 NA", "2 3", ["2", ""]),
        ("Grade", "HGG LGG", "", ["HGG", "LGG"]),
        ("Grade", "0 1", "", ["0", "1"]),
        ("Grade", "WT Mutated", "", ["wildtype", "mutant"]),
        ("Grade", "low indeterminate", "low high", ["low", ""]),
    ],
)
def test_labels_come_from_the_chosen_column_alone(tmp_path, header, cells, classes, labels):
    names = ["UCSF-PDGM-0001", "UCSF-PDGM-0002"]
    table = written(tmp_path / "t.csv", f"ID,{header},IDH", *map("{},{},WT".format, names, cells.split()))
    other = written(tmp_path / "u.csv", "ID,label", f"{names[0]},WT")
    rows = built("ucsf-pdgm", ucsf(tmp_path, *names), table, other, columns="{label:grade}", classes=classes.split())
    assert [row["label"] for row in rows] == labels


def test_classes_without_a_chosen_column(tmp_path):
    brats_2023(tmp_path, "BraTS-MET-00001-000", "BraTS-GLI-00001-000")
    table = written(tmp_path / "t.csv", "ID,label", "BraTS-MET-00001-000,lung")
    assert [row["label"] for row in built("brats", tmp_path, table, classes=["lung", "breast"])] == ["", "lung"]
    with pytest.raises(UserError, match=r"unknown label 'lung'\. Valid: skin, breast"):
        built("brats", tmp_path, table, classes=["skin", "breast"])
    written(table, "ID,IDH", "BraTS-GLI-00001-000,WT")
    assert [row["label"] for row in built("brats", tmp_path, table, classes=["mutant", "wildtype"])] == ["wildtype"]


def test_picai_with_dwi_and_labels_that_no_grade_group_contradicts(tmp_path):
    mask(scans(tmp_path, "10001_1000001"), "10001_1000001", filled(5))
    table = written(tmp_path / "t.csv", "study_id,uptake", "1000001,low")
    options = {"columns": "{label:uptake}", "classes": ["low", "medium", "high"], "sequences": ["t2", "adc", "dwi"]}
    cases, _ = imported("pi-cai", tmp_path, table, **options)
    assert [case.label for case in cases.values()] == ["low"]
    assert rows_of(tmp_path / "manifest.csv")[0]["dwi"].endswith("_hbv.mha")


def test_any_sequences_in_a_folder(tmp_path):
    tree(tmp_path, "ab", "{case}/x_{word}.nii.gz", "T2 T2_FS seg")
    touch(tmp_path, "a/K-trans/1.dcm", "a/seg_k_trans.txt", "c/seg.nii")
    sequences = ["t2", "t2_fs", "K-trans", "t1ce"]
    rows = built("folder", tmp_path, sequences=sequences, optional_sequences=sequences)
    assert [[Path(row[name]).name for name in ("t2", "t2_fs", "k_trans", "t1c")] for row in rows] == [
        ["x_T2.nii.gz", "x_T2_FS.nii.gz", "K-trans", ""],
        ["x_T2.nii.gz", "x_T2_FS.nii.gz", "", ""],
    ]


def test_a_single_sequence_is_not_taken_from_a_look_alike(tmp_path):
    touch(tmp_path, "a/post_t1.nii", "a/seg.nii", "b/t1.nii", "b/seg.nii")
    assert [row["case_id"] for row in built("folder", tmp_path, sequences=["t1"])] == ["b"]


def test_a_public_case_is_kept_without_an_optional_sequence(tmp_path):
    ucsf(tmp_path, "UCSF-PDGM-0001", "UCSF-PDGM-0002")
    next(tmp_path.rglob("*0002_T1c.nii.gz")).unlink()
    assert len(built("ucsf-pdgm", tmp_path)) == 1
    assert [bool(row["t1c"]) for row in built("ucsf-pdgm", tmp_path, optional_sequences=["t1c"])] == [True, False]


def test_an_importer_is_one_file_and_one_line(tmp_path, monkeypatch):
    written(tmp_path / "mine.py", MINE)
    monkeypatch.setattr(importers, "__path__", [*importers.__path__, str(tmp_path)])
    monkeypatch.setitem(COHORTS, "mine", "mine:MINE")
    tree(tmp_path, ["MINE-001_v1", "MINE-001_v2", "MINE-002_v1"], "{case}_{word}.nii.gz", "FLAIR T2 T1 T1c mask")
    cases, _ = imported("mine", tmp_path, written(tmp_path / "mine.csv", "ID,IDH", "mine-001_v2,WT"))
    del sys.modules["lesionkit.importers.mine"]
    assert [(case.patient_id, case.label, case.domain) for case in cases.values()] == [
        ("MINE-001", None, "Here"),
        ("MINE-001", "wildtype", "Here"),
        ("MINE-002", None, "Here"),
    ]
