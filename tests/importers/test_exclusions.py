import shutil

import pytest
from lesionkit import findings
from lesionkit.cohort.exclusions import import_stage
from lesionkit.cohort.manifest import read_manifest
from lesionkit.errors import UserError
from lesionkit.importers.build import build_manifest

from tests.helpers import BRAIN, IDH, metrics, run, table
from tests.importers.trees import touch, tree, written


def cohort(folder, *cases):
    tree(folder, cases, "{case}/{word}.nii.gz", "flair t2 t1 t1c mask")
    build_manifest("folder", touch(folder, "lacking/flair.nii.gz"), overwrite=True)
    return folder / "manifest.csv"


def stage(*manifests):
    with findings.collecting():
        return import_stage(manifests, read_manifest(manifests, BRAIN, lambda row: None)), findings.so_far()


def test_the_exclusions_reach_the_results_as_a_stage_of_their_own(tmp_path, stored):
    for row in table(stored / "brain/idh.csv").to_dict("records"):
        (folder := tmp_path / "cases" / row["case_id"]).mkdir(parents=True)
        for name in (*BRAIN, "mask"):
            shutil.copy(stored / "brain" / row[name], folder / f"{name}.nii.gz")
    touch(tmp_path / "cases", "secret/flair.nii.gz")
    labels = table(stored / "brain/idh.csv")[["case_id", "label"]]
    labels.loc[0, "label"] = ""
    labels.to_csv(tmp_path / "labels.csv", index=False)
    build_manifest("folder", tmp_path / "cases", [tmp_path / "labels.csv"])
    places = {"manifest": tmp_path / "cases/manifest.csv", "model_dir": stored / "packed/models"}
    counts = metrics(run(IDH, "evaluation", tmp_path, report=True, **places))["import"]
    reason = "no t2, t1, t1c, mask"
    assert [counts[name] for name in ("found", "left_out", "in_manifest", "reasons")] == [13, 1, 12, {reason: 1}]
    assert table(tmp_path / "eval/excluded.csv").to_numpy().tolist() == [
        ["secret", reason, "import"],
        [labels["case_id"][0], "unlabelled", "study"],
    ]
    assert "secret" in (tmp_path / "eval/report.html").read_text()
    shared = (tmp_path / "eval/report_to_share.html").read_text()
    assert reason in shared
    assert "secret" not in shared


def test_pooled_manifests_each_bring_their_own_even_after_a_spreadsheet_saved_them(tmp_path):
    first, second = cohort(tmp_path / "a", "007", "008"), cohort(tmp_path / "b", "b1")
    header, *rows = first.read_text().replace("007,007", "7,7").splitlines()
    written(first, header, *reversed(rows))
    counts, warnings = stage(first, second)
    assert (counts["found"], counts["left_out"], warnings) == (5, 2, [])


@pytest.mark.parametrize("change", ["row removed", "another cohort's", "not ours"])
def test_a_stale_or_foreign_list_is_not_counted(tmp_path, change):
    manifest, listed = cohort(tmp_path / "a", "a1", "a2"), tmp_path / "a/manifest_excluded.csv"
    if change == "row removed":
        written(manifest, *manifest.read_text().splitlines()[:-1])
    elif change == "another cohort's":
        shutil.copy(cohort(tmp_path / "b", "b1", "b2").with_name(listed.name), listed)
    else:
        written(listed, "case_id,reason", "x,my own notes")
        with pytest.raises(UserError, match="which it did not write"):
            cohort(tmp_path / "a")
    counts, (warning,) = stage(manifest)
    assert counts is None
    assert "is not counted" in warning.summary


def test_the_list_changes_only_with_its_manifest(tmp_path):
    manifest = cohort(tmp_path, "a1")
    tree(tmp_path, ["lacking"], "{case}/{word}.nii.gz", "t2 t1 t1c mask")
    with pytest.raises(UserError, match="exists, and differs"):
        build_manifest("folder", tmp_path)
    assert stage(manifest)[0]["left_out"] == 1
    build_manifest("folder", tmp_path, overwrite=True)
    assert stage(manifest) == (None, [])
