from contextlib import suppress

import nibabel as nib
import numpy as np
import pytest
from lesionkit import Predictor
from lesionkit.spec.input_profile import doubts_within

from tests.helpers import IDH, STAGE1, STAGE2, edited, metrics, run, sample_data, save, table


def messages(tmp_path, bundle, manifest, model, change=lambda rows: rows):
    changed = edited(manifest, tmp_path / "changed.csv", change)
    with suppress(SystemExit):  # A mirrored point may lie outside the scan, which is that row's message.
        run(bundle, "inference", tmp_path, manifest=changed, model_dir=model / "models")
    return table(tmp_path / "eval/predictions.csv")["message"].fillna("").astype(str)


def swapping(one, other):
    return lambda rows: rows.rename(columns={one: other, other: one})


@pytest.mark.parametrize(("bundle", "one", "other"), [(IDH, "t1", "t1c"), (IDH, "flair", "t1"), (STAGE2, "t2", "adc")])
def test_swapped_sequences_are_named_in_the_message(tmp_path, trained, phantoms, bundle, one, other):
    arguments = (tmp_path, bundle, phantoms(bundle, 1), trained(bundle))
    assert (messages(*arguments) != "").mean() <= 0.05
    assert (
        messages(*arguments, swapping(one, other)).str.contains(f"{one} and {other} seem to be swapped").mean() >= 0.9
    )
    case = table(tmp_path / "changed.csv").to_dict("records")[0]
    assert "seem to be swapped" in Predictor(bundle, model_dir=trained(bundle) / "models").predict(case)["message"]


def test_points_in_the_wrong_convention_are_named_in_the_message(tmp_path, phantoms):
    points = edited(phantoms(STAGE2), tmp_path / "points.csv", lambda rows: rows.drop(columns="mask"))
    model = run(STAGE1, "training", tmp_path / "model", manifest=points, epochs=1)
    new = edited(phantoms(STAGE2, 1), tmp_path / "new.csv", lambda rows: rows.drop(columns="mask"))
    assert (messages(tmp_path, STAGE1, new, model) != "").mean() <= 0.05
    assert (
        messages(tmp_path, STAGE1, new, model, swapping("point_ras", "point_lps")).str.contains("LPS and RAS").mean()
        >= 0.8
    )


@pytest.mark.parametrize("kind", ["noise", "inverted"])
def test_a_sequence_far_from_the_training_ones_is_flagged(tmp_path, trained, phantoms, kind):
    def replaced(rows):
        scan = nib.load(rows.loc[0, "t2"])
        data = scan.get_fdata(dtype=np.float32)
        odd = np.random.default_rng(0).uniform(1, 100, data.shape) if kind == "noise" else data.max() + 1 - data
        rows.loc[0, "t2"] = save(tmp_path / "odd.nii.gz", np.where(data > 0, odd, 0).astype(np.float32), scan.affine)
        return rows[:2]

    first, second = messages(tmp_path, IDH, phantoms(IDH, 1), trained(), replaced)
    assert ("t2" in first, second) == (True, "")


def test_check_and_training_find_the_few_swapped_rows_of_a_cohort(tmp_path, phantoms):
    def two_swapped(rows):
        rows.loc[[4, 17], ["t1", "t1c"]] = rows.loc[[4, 17], ["t1c", "t1"]].to_numpy()
        return rows

    manifest = edited(phantoms(), tmp_path / "cases.csv", two_swapped)
    found = table(run(IDH, "check", tmp_path, manifest=manifest) / "eval/cases.csv")
    assert list(found.index[found["status"] == "warning"]) == [4, 17]
    assert "t1 and t1c seem to be swapped" in found["message"][4]
    assert (
        "2 of 48 case(s) look unlike"
        in metrics(run(IDH, "training", tmp_path, manifest=manifest, epochs=1))["warnings"][0]
    )


def test_real_t1_and_t1c_swaps_are_caught_by_a_model_of_other_cases(tmp_path):
    manifest, held_out = sample_data("tcga_lgg/complete.csv"), lambda rows: rows[rows.index % 3 == 0]
    training = edited(manifest, tmp_path / "training.csv", lambda rows: rows[rows.index % 3 != 0])
    model = run(
        IDH, "training", tmp_path / "model", manifest=training, sequences=["flair", "t1", "t1c"], epochs=1, fold="all"
    )
    assert messages(tmp_path, IDH, manifest, model, held_out).str.contains("swapped|unlike").mean() <= 0.05
    swapped = messages(tmp_path, IDH, manifest, model, lambda rows: swapping("t1", "t1c")(held_out(rows)))
    assert swapped.str.contains("t1 and t1c seem to be swapped").mean() >= 0.9


@pytest.mark.parametrize("spread", [0, 1])
def test_a_mixup_that_cannot_be_told_is_never_claimed(spread):
    """As with points on the scanner's axis, which are their own mirror images."""
    rng = np.random.default_rng(0)
    cases = [{"sequences": [[0.5]], "contrasts": {"point": (spread * rng.normal(size=8)).tolist()}} for _ in range(60)]
    assert not any(doubts_within(["t2"], dict(enumerate(cases))).values())
