import json
import shutil

import nibabel as nib
import numpy as np
import pytest
import torch
from lesionkit.bundle_folders import shipped_bundle
from lesionkit.cohort.case import Case
from lesionkit.errors import UserError
from lesionkit.findings import collecting, so_far
from lesionkit.imaging.segmenter.drawing import Segmenter
from lesionkit.shipping.contents import impersonal
from lesionkit.shipping.predictor import Predictor
from lesionkit.workflows import drawn_masks
from scipy import ndimage

from tests.helpers import BRAIN, IDH, SMALL, STORED, edited, metrics, refusal, run, sample_data, save, table
from tests.segmenter import NETWORK, segmenter_folder, step, write_configs

MODEL = STORED / IDH / "models"


@pytest.fixture
def bundle(once, tmp_path):
    return shutil.copytree(segmenter_folder(once), tmp_path / "segmenter")


@pytest.fixture
def row(phantoms, tmp_path):
    return table(edited(phantoms(seed=1), tmp_path / "all.csv")).iloc[0].to_dict()


@pytest.fixture
def unmasked(phantoms, tmp_path):
    """`unmasked(count, **columns)` is a manifest with no column for a mask."""
    return lambda count=1, **columns: edited(
        phantoms(seed=1), tmp_path / "manifest.csv", lambda rows: rows[:count].drop(columns="mask").assign(**columns)
    )


def voxels(path):
    return np.asanyarray(nib.load(path).dataobj)


def dice(one, other):
    return 2 * ((one > 0) & (other > 0)).sum() / ((one > 0).sum() + (other > 0).sum())


def draw(bundle, case, **options):
    return Segmenter(bundle, BRAIN, torch.device("cpu"), **options).draw({name: case[name] for name in BRAIN})


def checked(folder, **settings):
    return table(run(IDH, "check", folder, **settings) / "eval/cases.csv")


def test_channels_go_by_name_and_the_mask_lies_on_the_scans_grid(bundle, row, tmp_path):
    plain = draw(bundle, row)
    assert dice(plain.data, voxels(row["mask"])) > 0.85
    assert set(np.unique(plain.data)) == {0, 1, 2, 4}
    assert not (bundle / "eval").exists()
    turn = [[2, -1], [0, 1], [1, -1]]
    nib.save(nib.load(row["flair"]).as_reoriented(turn), tmp_path / "flair.nii.gz")
    nib.save(nib.load(row["t1"]).slicer[3:, ::-1], tmp_path / "t1.nii.gz")
    turned = draw(bundle, row | {name: tmp_path / f"{name}.nii.gz" for name in ("flair", "t1")})
    np.testing.assert_allclose(turned.affine, nib.load(tmp_path / "flair.nii.gz").affine)
    assert dice(turned.data, nib.apply_orientation(plain.data, turn)) > 0.99
    assert dice(draw(write_configs(bundle, inputs=BRAIN), row).data, plain.data) < 0.6


def test_sequences_are_put_in_line_first(bundle, row, tmp_path):
    t2 = nib.load(row["t2"])
    moved = save(tmp_path / "t2.nii.gz", voxels(row["t2"]), nib.affines.from_matvec(np.eye(3), [12, 0, 6]) @ t2.affine)
    plain, case = draw(bundle, row).data, row | {"t2": moved}
    assert dice(draw(bundle, case).data, plain) > 0.98 > dice(draw(bundle, case, prepare="never").data, plain)


def test_the_mask_of_a_head_as_scanned_lies_on_its_flair(bundle):
    case = {name: sample_data("raw_brain/as_scanned", f"{name}.nii.gz") for name in (*BRAIN, "mask")}
    drawn = draw(bundle, case)
    np.testing.assert_allclose(drawn.affine, nib.load(case["flair"]).affine, atol=1e-4)
    parts = ndimage.label(drawn.data > 0)[0]
    assert voxels(case["mask"])[parts == 1 + np.bincount(parts.ravel())[1:].argmax()].astype(bool).mean() > 0.5


def test_a_bundle_may_turn_and_resample_its_input_and_mark_other_things(bundle, row):
    steps = [
        step("LoadImaged", "image"),
        step("EnsureChannelFirstd", "image"),
        step("Orientationd", "image", axcodes="SAR", labels=None),
        step("Spacingd", "image", pixdim=[4, 2, 2], mode="nearest"),
        step("NormalizeIntensityd", "image", nonzero=True, channel_wise=True),
    ]
    own = {
        "preprocessing": {"_target_": "Compose", "transforms": steps},
        "postprocessing": step("Activationsd", sigmoid=True),
    }
    whole = draw(write_configs(bundle, outputs=("gland", "lesion", "vessel"), **own), row).data
    enhancing = draw(write_configs(bundle, outputs=("gland", "capsule", "lesion"), **own), row).data
    assert dice(whole, voxels(row["mask"])) > 0.8
    assert 0 < enhancing.sum() < 0.6 * whole.sum()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": ("T1c", "T1", "T2", "SWI")}, "no swi to draw one from"),
        ({"inputs": ()}, "does not name each channel"),
        ({"outputs": ("background", "spleen", "liver")}, "none is named as a lesion"),
        ({"network_def": NETWORK | {"width": 5}}, "does not fit the segmenter's network_def"),
        ({"inferer": "@nothing"}, "cannot be built"),
        ({"preprocessing": step("Transposed", "image", indices=[0, 2, 1, 3])}, "swaps axes"),
    ],
)
def test_a_bundle_that_does_not_fit_is_refused(bundle, unmasked, tmp_path, changes, message):
    assert message in refusal(IDH, "check", tmp_path, manifest=unmasked(), segmenter=write_configs(bundle, **changes))


def test_masks_are_drawn_once_and_a_users_files_are_kept(bundle, unmasked, row, tmp_path, monkeypatch):
    settings = {"manifest": unmasked(2), "segmenter": bundle, "cache_dir": tmp_path / "cache"}
    first = checked(tmp_path, **settings)
    assert first.mask_origin.tolist() == ["model", "model"]
    corrected, untouched = (tmp_path / f"eval/masks/{name}.nii.gz" for name in first.case_id)
    drawn = untouched.read_bytes()
    shutil.copy(row["mask"], corrected)
    with monkeypatch.context() as patch:
        patch.delattr(Segmenter, "draw")
        assert checked(tmp_path, **settings).mask_origin.tolist() == ["model, corrected", "model"]
        checked(tmp_path / "elsewhere", **settings)
    assert (tmp_path / "elsewhere/eval/masks" / untouched.name).read_bytes() == drawn

    write_configs(bundle, mm=4)
    checked(tmp_path, **settings)
    assert untouched.read_bytes() != drawn
    named = edited(
        settings["manifest"], tmp_path / "named.csv", lambda rows: rows.assign(mask=[row["mask"], untouched])
    )
    assert checked(tmp_path / "later", manifest=named).mask_origin.tolist() == ["given", "model"]

    unmasked(1, t2=row["t1"], t1=row["t2"])
    assert "the scans have changed since" in refusal(IDH, "check", tmp_path, **settings)
    next(corrected.parent.glob(f".{corrected.name}*")).unlink()
    assert "is not the segmenter's" in refusal(IDH, "check", tmp_path, **settings)
    assert np.array_equal(voxels(corrected), voxels(row["mask"]))


def test_a_point_picks_the_component_and_the_segmenter_may_read_more_sequences(bundle, unmasked, row, tmp_path):
    mask, affine = voxels(row["mask"]) > 0, nib.load(row["mask"]).affine
    depth = ndimage.distance_transform_edt((voxels(row["t1"]) > 0) & ~ndimage.binary_dilation(mask, iterations=2))
    center, scans = np.array(np.unravel_index(depth.argmax(), depth.shape)), {}
    rim = mask & ~ndimage.binary_erosion(mask)
    for name in BRAIN:
        data = voxels(row[name]).copy()
        data[tuple(slice(at - 3, at + 4) for at in center)] = np.median(data[rim])
        scans[name] = save(tmp_path / f"{name}.nii.gz", data, affine)
    point = nib.affines.apply_affine(affine, center)
    marked = {"type": "Fiducial", "coordinateSystem": "RAS", "controlPoints": [{"position": point.tolist()}]}
    (tmp_path / "F.mrk.json").write_text(json.dumps({"markups": [marked]}))
    for given in ({"point_ras": " ".join(map(str, point))}, {"mask": tmp_path / "F.mrk.json"}):
        found = checked(tmp_path, manifest=unmasked(**given, **scans), segmenter=bundle, sequences=["t2", "t1c"])
        assert np.linalg.norm(found[["center_r", "center_a", "center_s"]].to_numpy() - point) < 3
        assert found.mask_origin[0] == "model"


def test_an_empty_segmentation_is_that_cases_error(bundle, phantoms, row, tmp_path):
    write_configs(bundle, postprocessing=step("Lambdad", func="$lambda x: 0 * x"))
    manifest = edited(phantoms(seed=1), tmp_path / "m.csv", lambda rows: rows[:2].assign(mask=[row["mask"], ""]))
    assert "found no lesion" in refusal(
        IDH, "inference", tmp_path, manifest=manifest, model_dir=MODEL, segmenter=bundle
    )
    assert table(tmp_path / "eval/predictions.csv").prediction.notna().tolist() == [True, False]
    with pytest.raises(UserError, match="found no lesion"):
        Predictor(IDH, model_dir=MODEL, segmenter=bundle).predict({name: row[name] for name in BRAIN})


def test_training_inference_and_predictor_agree_and_say_who_drew(bundle, phantoms, row, tmp_path):
    def two_unmasked(rows):
        return rows[:12].assign(mask=["", "", *rows["mask"][2:12]])

    settings = {"manifest": edited(phantoms(seed=1), tmp_path / "m.csv", two_unmasked), "segmenter": bundle}
    run(IDH, "training", tmp_path, **SMALL | settings | {"epochs": 1})
    assert any("model drew the masks of 2 of 12" in warning for warning in metrics(tmp_path)["warnings"])
    assert str(bundle) not in (tmp_path / "models/model.json").read_text()
    predicted = table(run(IDH, "inference", tmp_path, **settings) / "eval/predictions.csv")
    assert predicted.mask_origin.tolist() == ["model"] * 2 + ["given"] * 10
    answer = Predictor(IDH, model_dir=tmp_path / "models", segmenter=bundle).predict({k: row[k] for k in BRAIN})
    assert answer["probabilities"]["mutant"] == pytest.approx(predicted.p_mutant[0], abs=1e-5)
    assert "model-made" in answer["message"]


@pytest.mark.parametrize(("every", "said"), [(2, True), (3, False)])
def test_it_is_said_when_model_made_masks_go_with_the_class(monkeypatch, every, said):
    monkeypatch.setattr(drawn_masks, "origin", lambda mask: None if int(mask.name) % every else "model")
    cases = [Case(str(n), str(n), {"mask": str(n)}, "ab"[n % 2]) for n in range(24)]
    with collecting():
        drawn_masks.with_mask_origins(cases, ["a", "b"])
        assert any("goes with the class" in finding.summary for finding in so_far()) == said


def test_the_segmenters_path_never_ships():
    for name in ("train", "inference"):
        config = json.loads((shipped_bundle(IDH) / f"configs/{name}.json").read_text())
        assert impersonal(config | {"segmenter": "/home/me/brats"}, shipped_bundle(IDH))["segmenter"] == ""
