import html
import re

import nibabel as nib
import numpy as np
import pytest
from lesionkit.shipping.pack import pack_bundle

from tests.helpers import IDH, SMALL, edited, metrics, run, save


def flawed(folder):
    """A cohort in which one scan has a NaN, and one is missing."""

    def spoil(rows):
        scan = nib.load(rows.loc[0, "t1"])
        data = scan.get_fdata(dtype=np.float32)
        data[tuple(np.argwhere(nib.load(rows.loc[0, "mask"]).get_fdata())[0])] = np.nan
        rows.loc[0, "t1"] = save(folder / "t1.nii.gz", data, scan.affine)
        rows.loc[1, "t2"] = str(folder / "Jane Doe 1961/t2.nii.gz")
        return rows

    return SMALL | {"manifest": edited(SMALL["manifest"], folder / "cases.csv", spoil), "skip_bad_cases": True}


def test_a_warning_from_any_stage_reaches_the_log_the_metrics_the_report_and_the_card(tmp_path, capsys):
    run(IDH, "cross_validation", tmp_path, **flawed(tmp_path), learning_rate=1e-9, report=True)
    places = {
        "log": capsys.readouterr().out.rpartition(" warning(s):")[2],
        "metrics": " ".join(metrics(tmp_path)["warnings"]),
        "report": html.unescape((tmp_path / "eval/report.html").read_text()),
        "shared report": html.unescape((tmp_path / "eval/report_to_share.html").read_text()),
        "card": (pack_bundle(IDH, tmp_path / "pack", tmp_path / "models") / "docs/README.md").read_text(),
    }
    for place, text in places.items():
        for words in (
            "1 of 11 case(s) were flagged",
            "were left out",
            "too few to choose",
            "that the model beats chance",
        ):
            assert words in text, place
        assert ("phantom0_0000" in text) is (place in ("log", "metrics", "report"))


def test_a_model_with_no_test_split_still_has_its_warnings_on_its_card(tmp_path):
    run(IDH, "training", tmp_path, **flawed(tmp_path), fold="all")
    assert "were flagged" in (pack_bundle(IDH, tmp_path / "pack", tmp_path / "models") / "docs/README.md").read_text()


@pytest.mark.parametrize("run_id", ["cross_validation", "training"])
def test_a_report_has_no_path_and_its_copy_has_no_case(tmp_path, run_id):
    overrides = {"train#handlers#3#log_dir": str(tmp_path / "Jane Doe 1961/logs")}
    run(IDH, run_id, tmp_path, **flawed(tmp_path), **overrides, report=True)
    own, shared = ((tmp_path / "eval" / name).read_text() for name in ("report.html", "report_to_share.html"))
    assert "t2.nii.gz does not exist" in own
    assert "This page names patients" in own
    assert not re.search(f"{tmp_path.name}|Jane", own + shared)
    assert not re.search("phantom0_|image/jpeg|names patients", shared)
