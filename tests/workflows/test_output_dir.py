import shutil

import pytest
from lesionkit.report.page import Page

from tests.helpers import IDH, SMALL, STAGE1, edited, metrics, refusal, run, table


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file() and file.name[0] != "."}


@pytest.mark.parametrize(
    ("run_id", "name"),
    [
        ("check", "cases.csv"),
        ("training", "splits.csv"),
        ("cross_validation", "excluded.csv"),
        ("inference", "predictions.csv"),
    ],
)
@pytest.mark.parametrize("linked", [False, True])
def test_no_run_writes_over_its_manifest(tmp_path, stored, run_id, name, linked):
    manifest = edited(SMALL["manifest"], tmp_path / "data" / name)
    before = manifest.read_bytes()
    (tmp_path / "link").symlink_to(manifest.parent)
    more = {"model_dir": stored / IDH / "models"} if run_id == "inference" else SMALL
    message = refusal(
        IDH, run_id, tmp_path, **more | {"manifest": manifest}, output_dir=tmp_path / ("link" if linked else "data")
    )
    assert "Choose another --output_dir" in message
    assert manifest.read_bytes() == before


def test_a_manifest_may_lie_among_results_that_do_not_replace_it(tmp_path):
    manifest = edited(SMALL["manifest"], tmp_path / "eval/cases.csv")
    before = manifest.read_bytes()
    run(IDH, "training", tmp_path, **SMALL | {"manifest": manifest})
    assert "which check did not write" in refusal(IDH, "check", tmp_path, **SMALL)
    assert manifest.read_bytes() == before


def test_no_run_replaces_a_folder_of_its_scans_or_the_model_that_it_starts_from(stored):
    scans = shutil.copytree(stored / "brain", stored / "eval/crops")
    assert "but reads" in refusal(IDH, "check", stored, manifest=scans / "idh.csv", save_crops=True)
    again = SMALL | {"initial_model": stored / IDH / "models", "overwrite": True}
    assert "Choose another --model_dir" in refusal(IDH, "training", stored / IDH, **again)


@pytest.mark.parametrize("event", ["re-saved predictions", "foreign metrics", "cut metrics", "written by 0.1.1"])
def test_earlier_results_are_kept_whole_and_none_stays_beside_the_new(tmp_path, stored, event):
    folder = stored / IDH if event == "written by 0.1.1" else run(IDH, "training", tmp_path, **SMALL, report=True)
    if event == "re-saved predictions":
        table(folder / "eval/predictions.csv").to_csv(folder / "eval/predictions.csv", sep=";")
    elif "metrics" in event:
        (folder / "eval/metrics.json").write_text("[1, 2]" if event == "foreign metrics" else '{"auc')
    (folder / "eval/notes.txt").write_text("mine")
    before = contents(folder / "eval")
    run(IDH, "inference", folder, manifest=SMALL["manifest"])
    (kept,) = (folder / "eval/earlier").iterdir()
    assert contents(kept) | {"notes.txt": b"mine"} == before
    assert set(contents(folder / "eval")) == {"predictions.csv", "notes.txt"}


def test_the_files_of_inference_are_kept_too_however_soon_the_next_run_comes(stored):
    manifest = stored / "prostate/risk.csv"
    for count in (3, 2, 1):
        fewer = edited(manifest, stored / "few.csv", lambda rows, count=count: rows[:count])
        folder = run(STAGE1, "inference", stored / STAGE1, manifest=fewer, output_dir=stored / "out")
    sets = [stored / "out", *(stored / "out/earlier").iterdir()]
    assert sorted((len(table(one / "predictions.csv")), len(list(one.glob("codes/*")))) for one in sets) == [
        (1, 1),
        (2, 2),
        (3, 3),
    ]
    assert not (folder / "eval/earlier").exists()


def test_a_run_that_fails_while_writing_leaves_the_earlier_results_in_place(tmp_path, monkeypatch):
    before = contents(run(IDH, "training", tmp_path, **SMALL) / "eval")
    monkeypatch.setattr(Page, "write", lambda *_: (_ for _ in ()).throw(OSError(28, "No space left on device")))
    assert "The disk is full" in refusal(IDH, "evaluation", tmp_path, manifest=SMALL["manifest"], report=True)
    assert contents(tmp_path / "eval") == before


@pytest.mark.parametrize("run_id", ["cross_validation", "evaluation"])
def test_every_row_is_scored_or_listed_whatever_its_id(tmp_path, stored, run_id):
    ids = ["NA", "None", "nan", "null", "N/A", "007", "7.5", "1e3", "=1+1", "True", "-1", "inf"]

    def renamed(rows):
        rows.loc[10, "label"] = ""
        return rows.assign(case_id=ids, domain=["NA", "None"] * 6)

    manifest = edited(SMALL["manifest"], tmp_path / "cases.csv", renamed)
    more = SMALL if run_id == "cross_validation" else {"model_dir": stored / "packed/models"}
    scores = metrics(run(IDH, run_id, tmp_path, **more | {"manifest": manifest}, report=True))
    assert (scores["cases"], scores["excluded"]) == (11, {"-1": "unlabelled"})
    assert sum(group["cases"] for group in scores["per_domain"].values()) == 11
