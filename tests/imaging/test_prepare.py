"""Registration and skull stripping, against the movements and skulls that the tests put there."""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from lesionkit import Predictor
from lesionkit.errors import UserError
from lesionkit.imaging.brain_crop import CropBrainLesiond
from lesionkit.imaging.loading import LoadImagesd, read_volume
from lesionkit.imaging.prepare import alignment, stripping
from lesionkit.imaging.prepare.skull import is_stripped
from lesionkit.imaging.prepare.step import Prepared
from lesionkit.imaging.volume import Volume
from scipy import ndimage

from tests.heads import movement, with_skull
from tests.helpers import BRAIN, IDH, SMALL, STAGE2, edited, metrics, record, run, sample_data, save, table

CROP = CropBrainLesiond(BRAIN, sizes=[128], thresholds=[], voxel_mm=2.0)


@pytest.fixture
def case(phantoms, tmp_path):
    row = table(edited(phantoms(seed=1), tmp_path / "one.csv")).iloc[0]
    return {name: row[name] for name in (*BRAIN, "mask")}


def cropped(case, **settings):
    data = CROP(Prepared(BRAIN, **settings)(LoadImagesd(BRAIN)(case)))
    return data["image"].as_tensor().float().numpy(), data["lesion"]


def moved_file(path, target, matrix, resampled=False):
    """The head moves by `matrix`: in the header, or within the same grid."""
    image = nib.load(path)
    data, affine = np.asarray(image.dataobj), image.affine
    if resampled:
        return save(target, ndimage.affine_transform(data, np.linalg.inv(matrix @ affine) @ affine, order=1), affine)
    return save(target, data, matrix @ affine)


def error_mm(facts, key, matrix):
    center = np.array(facts["center"])
    return np.linalg.norm(nib.affines.apply_affine(np.array(facts["movements"][key]) @ matrix, center) - center)


def test_a_case_in_line_is_left_bit_for_bit(case):
    plain = CROP(LoadImagesd(BRAIN)(case))
    crop, facts = cropped(case, skull=False)
    np.testing.assert_array_equal(crop, plain["image"].float())
    assert (facts["shift_mm"], facts["notes"], facts["changes"], facts["skull"]) == (0, [], [], False)


@pytest.mark.parametrize(
    ("key", "mm", "degrees", "resampled"),
    [("t2", 5, 0, False), ("t1", 150, 25, False), ("t1c", 12, 8, True), ("flair", 9, 5, False), ("flair", 9, 0, True)],
)
def test_the_sequence_that_moved_is_put_back_under_the_mask(case, tmp_path, key, mm, degrees, resampled):
    clean = cropped(case)[1]
    matrix = movement(np.array(clean["center"]), mm, degrees, np.random.default_rng(mm))
    facts = cropped(case | {key: moved_file(case[key], tmp_path / "a.nii", matrix, resampled)})[1]
    assert list(facts["movements"]) == [key]
    assert error_mm(facts, key, matrix) < 0.5
    assert facts["shift_mm"] == pytest.approx(mm, abs=0.5)
    assert facts["means"] == pytest.approx(clean["means"], abs=0.05)


@pytest.mark.parametrize("always", [False, True])
def test_a_faint_pattern_does_not_pull_a_lesion_out_of_line(always):
    offsets = 2.0 * (np.indices((50, 56, 46)) - 24)
    distance, scans = np.linalg.norm(offsets, axis=0), []
    for phase, contrast in ((0, 1), (7, -0.5)):
        pattern = np.sin((offsets + phase) / 6).prod(axis=0)
        values = (distance < 44) * (1 + 0.1 * pattern + contrast * (distance < 14))
        scans.append(Volume(values.astype(np.float32), np.diag([2.0, 2, 2, 1])))
    center = np.full(3, 48.0)
    assert alignment.is_in_line(alignment.template_at(scans[0], center), scans[1])
    np.testing.assert_array_equal(alignment.aligned(*scans, center, always).movement, np.eye(4))


def test_a_slab_is_no_misalignment_and_noise_cannot_be_registered(case, tmp_path):
    image, center = nib.load(case["flair"]), cropped(case)[1]["center"]
    level = int(nib.affines.apply_affine(np.linalg.inv(image.affine), center)[2])
    slab = np.asarray(image.dataobj) * (np.abs(np.arange(image.shape[2]) - level) < 8)
    assert cropped(case | {"flair": save(tmp_path / "a.nii", slab.astype(np.int16), image.affine)})[1]["shift_mm"] == 0
    noise = np.random.default_rng(0).random(image.shape, np.float32)
    with pytest.raises(UserError, match=r"t1 \(.*b.nii\) could not be registered to flair"):
        cropped(case | {"t1": save(tmp_path / "b.nii", noise, image.affine)})


def test_never_only_warns_and_always_also_mends_a_small_shift(case, tmp_path):
    far, near = (nib.affines.from_matvec(np.eye(3), [0, mm, 0]) for mm in (9, 1))
    facts = cropped(case | {"t2": moved_file(case["t2"], tmp_path / "a.nii", far)}, prepare="never")[1]
    assert facts["changes"] == [] and "t2 lies 9 mm from flair" in facts["notes"][0]
    nearly = case | {"t2": moved_file(case["t2"], tmp_path / "b.nii", near)}
    assert cropped(nearly)[1]["shift_mm"] == 0
    assert error_mm(cropped(nearly, prepare="always")[1], "t2", near) < 0.3


def test_a_movement_is_remembered_and_a_damaged_one_found_again(case, tmp_path, monkeypatch):
    matrix = nib.affines.from_matvec(np.eye(3), [8, 0, 0])
    case |= {"t2": moved_file(case["t2"], tmp_path / "a.nii", matrix)}
    first = cropped(case, cache_dir=tmp_path / "cache")[0]
    with monkeypatch.context() as patch:
        patch.setattr(alignment, "aligned", lambda *_: pytest.fail("It was registered again"))
        np.testing.assert_array_equal(cropped(case, cache_dir=tmp_path / "cache")[0], first)
    (entry,) = (tmp_path / "cache").rglob("*.npz")
    entry.write_bytes(entry.read_bytes()[:90] + bytes(30) + entry.read_bytes()[120:])
    np.testing.assert_array_equal(cropped(case, cache_dir=tmp_path / "cache")[0], first)


def test_the_skull_goes_only_for_a_model_that_saw_none(case, tmp_path, monkeypatch):
    head = case | {key: save(tmp_path / f"{key}.nii", *with_skull(case[key], noise=0)) for key in BRAIN}
    clean, (kept, as_read), (crop, facts) = cropped(case)[0], cropped(head, skull=True), cropped(head, skull=False)
    assert np.mean((crop > 0) == (clean > 0)) > 0.97 > np.mean((kept > 0) == (clean > 0))
    assert (as_read["skull"], as_read["notes"], facts["changes"]) == (True, [], ["the skull was removed"])
    assert facts["scan"] == as_read["scan"]
    assert "have no skull" in cropped(case, skull=True)[1]["notes"][0]
    stripping._network.cache_clear()
    monkeypatch.setitem(sys.modules, "deepbet.utils", None)
    with pytest.raises(UserError, match="needs the extra `skull`"):
        cropped(head, skull=False)


def test_a_mixed_cohort_is_stripped_and_the_model_says_so(case, tmp_path):
    def with_a_head(rows):
        head = {key: save(tmp_path / f"{key}.nii", *with_skull(case[key])) for key in BRAIN}
        rows.loc[0, [*BRAIN, "mask"]] = [*head.values(), case["mask"]]
        return rows

    manifest = edited(SMALL["manifest"], tmp_path / "mixed.csv", with_a_head)
    run(IDH, "training", tmp_path, **SMALL | {"manifest": manifest, "epochs": 1})
    assert record(tmp_path)["declaration"]["skull"] is False
    answer = Predictor(IDH, model_dir=tmp_path / "models", device="cpu").predict(table(manifest).iloc[0].to_dict())
    assert answer["message"].endswith("the skull was removed")


def test_a_point_gets_the_largest_crop_and_then_so_does_every_mask(tmp_path):
    whole = table(run(IDH, "check", tmp_path / "a", **SMALL) / "eval/cases.csv")
    point = "{center_r} {center_a} {center_s}".format(**whole.iloc[0])
    manifest = edited(
        SMALL["manifest"],
        tmp_path / "cases.csv",
        lambda rows: rows.assign(mask=["", *rows["mask"][1:]], point_ras=[point, *[""] * (len(rows) - 1)]),
    )
    mixed = table(run(IDH, "check", tmp_path / "b", **SMALL | {"manifest": manifest}) / "eval/cases.csv")
    assert whole.crop_size.nunique() > 1 and set(mixed.crop_size) == {96}
    assert mixed.center_r.tolist() == whole.center_r.tolist()
    settings = SMALL | {"manifest": manifest, "min_extent_mm": 40, "epochs": 1}
    assert metrics(run(IDH, "cross_validation", tmp_path, **settings))["cases"] == len(whole)


def test_a_prostates_offset_is_reported_and_corrected_only_on_request(tmp_path):
    def shifted(rows):
        scan, matrix = read_volume(rows.adc[0]), nib.affines.from_matvec(np.eye(3), [10, 0, 0])
        other = save(tmp_path / "adc.nii", scan.data, matrix @ scan.affine)
        return rows.iloc[[0, 0]].assign(case_id=["a", "b"], label="", adc=[rows.adc[0], other])

    manifest = edited(sample_data("prostatex", "significance.csv"), tmp_path / "two.csv", shifted)
    rows = table(run(STAGE2, "check", tmp_path / "a", manifest=manifest) / "eval/cases.csv")
    assert rows.offset_mm.tolist() == pytest.approx([1, 10], abs=2)
    assert (rows.status.tolist(), rows.shift_mm.tolist()) == (["ok", "warning"], [0, 0])
    rows = table(run(STAGE2, "check", tmp_path / "b", manifest=manifest, prepare="always") / "eval/cases.csv")
    assert rows.shift_mm[1] == pytest.approx(10, abs=2)


def test_a_hospitals_case_has_the_offsets_that_elastix_finds():
    case = {name: str(sample_data("raw_brain", "as_scanned", f"{name}.nii.gz")) for name in (*BRAIN, "mask")}
    facts = cropped(case)[1]
    assert [error_mm(facts, key, np.eye(4)) for key in BRAIN[1:]] == pytest.approx([18, 20, 27], abs=1.5)
    assert facts["skull"]
    assert is_stripped(read_volume(Path(case["flair"]).parents[1] / "standardised/flair.nii.gz"))


def test_a_real_brain_is_left_alone_until_it_is_moved(tmp_path):
    row = table(edited(sample_data("brain", "idh.csv"), tmp_path / "real.csv")).iloc[2]
    case, rng = {name: row[name] for name in (*BRAIN, "mask")}, np.random.default_rng(0)
    clean = cropped(case)[1]
    assert clean["changes"] == []
    moves = zip(BRAIN[1:], (5, 12, 20), strict=True)
    matrices = {key: movement(np.array(clean["center"]), mm, 10, rng) for key, mm in moves}
    facts = cropped(case | {key: moved_file(case[key], tmp_path / f"{key}.nii", m) for key, m in matrices.items()})[1]
    assert max(error_mm(facts, key, matrix) for key, matrix in matrices.items()) < 1


def test_one_stripping_mask_does_not_hide_a_shift(tmp_path):
    row = table(edited(sample_data("brain", "idh.csv"), tmp_path / "real.csv")).iloc[0]
    images = {name: nib.load(row[name]) for name in BRAIN}
    shifts = {"flair": (0, 0, 0), "t2": (2, -2, 8), "t1": (-12, 9, -4), "t1c": (-6, -5, -3)}
    scans = {name: np.roll(image.dataobj, shifts[name], axis=(0, 1, 2)) for name, image in images.items()}
    brain, affine = np.all([scan > 0 for scan in scans.values()], axis=0), images["flair"].affine
    case = {name: save(tmp_path / f"{name}.nii", scan * brain, affine) for name, scan in scans.items()}
    facts = cropped(case | {"mask": row["mask"]})[1]
    for name in BRAIN[1:]:
        assert error_mm(facts, name, nib.affines.from_matvec(np.eye(3), affine[:3, :3] @ shifts[name])) < 1.5
