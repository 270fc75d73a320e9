from pathlib import Path

import pytest

from lesionkit.errors import UserError
from lesionkit.importers.folder import columns_named
from tests.importers.trees import imported, touch, tree, written


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("ax_t2_flair", {"flair"}),
        ("t1_post", {"t1c"}),
        ("t1ce_lps_rsri", {"t1c"}),
        ("sub_01_t1w", {"t1"}),
        ("glistrboost_out_labels", {"mask"}),
        ("t1_brain", {"t1"}),
        ("brain_mask", set()),
        ("t2star", set()),
        ("t2_mask", {"t2", "mask"}),
    ],
)
def test_names(name, columns):
    assert columns_named(name) == columns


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
        ("NA", "NA", None, None, None),
    ]
    assert all(Path(path).is_file() for case in cases.values() for path in case.inputs.values())
    assert "several files could be mask:\n  two (seg.nii or seg_v2.nii)" in printed
    assert "fits two columns:\n  both (t2_seg.nii)" in printed
    assert "1 case(s) are in no table: NA" in printed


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
