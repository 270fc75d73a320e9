import nibabel as nib
import numpy as np
import pytest
from lesionkit.shipping.predictor import Predictor

from tests.helpers import BRAIN, IDH, STAGE1, STAGE2, positions, save
from tests.monai_label.cases import CLASSIFIERS, LIVE, case_folder, same, stacked

pytestmark = LIVE
PROSTATE = ["t2", "adc"]


def files(row, names):
    return {name: row[name] for name in names}


@pytest.mark.parametrize("bundle", CLASSIFIERS)
def test_a_stored_case_gets_the_runners_answer(server, studies, case, by_runner, bundle):
    sequences = PROSTATE if bundle == STAGE2 else BRAIN
    image = case_folder(studies / f"stored.{bundle}", files(case(bundle), [*sequences, "mask"]))
    answer = server.infer(bundle, image)
    prediction, probabilities = by_runner(bundle)
    assert answer["probabilities"] == same(probabilities)
    assert (answer["prediction"], answer["message"], answer["run"]) == (prediction, "", "bundle")


def test_a_drawn_mask_beats_the_stored_one(server, studies, case, by_runner, tmp_path):
    row, mask = case(), nib.load(case()["mask"])
    save(tmp_path / "old.nii.gz", np.roll(np.asanyarray(mask.dataobj), 6, axis=0), mask.affine)
    image = case_folder(studies / "redrawn", files(row, BRAIN) | {"mask": row["mask"]})
    server.json("PUT", "/datastore/label", {"image": image}, [("label", tmp_path / "old.nii.gz")])
    stored, drawn = server.infer(IDH, image), server.infer(IDH, image, {"label": row["mask"]})
    assert drawn["probabilities"] == same(by_runner()[1])
    assert stored["probabilities"] != drawn["probabilities"]
    assert (stored["inputs"]["mask"], drawn["inputs"]["mask"]) == ("stored", "uploaded")


def test_a_4d_file_is_read_in_the_models_order_or_the_named_one(server, case, by_runner, tmp_path):
    for order, params in ((BRAIN, {}), (BRAIN[::-1], {"sequences": BRAIN[::-1]})):
        uploads = {"file": stacked(tmp_path / "scan.nii.gz", case(), order), "label": case()["mask"]}
        answer = server.infer(IDH, uploads=uploads, **params)
        assert answer["probabilities"] == same(by_runner()[1])
        assert answer["inputs"]["flair"].startswith(f"channel {order.index('flair')} ")


def test_listed_and_uploaded_files_are_bound_by_name(server, studies, case, by_runner):
    row = case()
    names = {"P1_T1_post": "t1c", "P1-t1n": "t1", "P1_T2_FLAIR": "flair", "P1_t2w": "t2"}
    case_folder(studies / "scans", {name: row[sequence] for name, sequence in names.items()})
    paths, mask = [studies / "scans" / f"{name}.nii.gz" for name in names], {"label": row["mask"]}
    session = server.json("PUT", "/session/", form=[("files", path) for path in paths])["session_id"]
    assert server.infer(IDH, paths, mask)["probabilities"] == same(by_runner()[1])
    assert server.infer(IDH, uploads=mask, session_id=session)["probabilities"] == same(by_runner()[1])
    assert "t2 are missing" in server.refusal(IDH, [*paths[:3], studies / "other.nii.gz"], mask)
    doubtful = [studies / f"{name}.nii.gz" for name in ("t2_fl2d", "t1_C-", "t2_me2d", "t1_sub")]
    assert "are missing" in server.refusal(IDH, doubtful, mask)


def test_vendors_names_are_read_as_everywhere_else(server, studies, case, by_runner):
    names = {"t2_tse_dark-fl": "flair", "t2_tse": "t2", "t2_fl2d": "t1", "AX T1 SE": "t1", "AX T1 SE +C": "t1c"}
    image = case_folder(
        studies / "vendor", {name: case()[column] for name, column in (names | {"seg": "mask"}).items()}
    )
    assert server.infer(IDH, image)["probabilities"] == same(by_runner()[1])


def test_a_point_stands_for_a_prostate_mask(server, studies, case, packed):
    row = case(STAGE2)
    image = case_folder(studies / "pointed", files(row, PROSTATE))
    expected = Predictor(STAGE2, model_dir=packed[STAGE2] / "models").predict(files(row, [*PROSTATE, "point_ras"]))
    assert server.infer(STAGE2, image, point_ras=row["point_ras"])["probabilities"] == same(expected["probabilities"])


def test_bad_requests_are_told_why_and_the_server_goes_on(server, studies, case, by_runner, tmp_path):
    row = case()
    mask = {"label": row["mask"]}
    unmasked = case_folder(studies / "unmasked", files(row, BRAIN) | {"brain_mask": row["mask"]})
    partial = case_folder(studies / "partial", files(row, ["flair", "t2", "t1", "mask"]))
    doubled = case_folder(studies / "doubled", files(row, BRAIN) | {"t1ce": row["t1c"]})
    (tmp_path / "text.nii.gz").write_text("no scan")
    assert "no mask" in server.refusal(IDH, unmasked)
    assert "is outside" in server.refusal(IDH, unmasked, point_ras=[900, 0, 0])
    assert "t1c are missing" in server.refusal(IDH, partial)
    assert "named as t1c" in server.refusal(IDH, doubled, mask)
    assert "4 sequences are needed" in server.refusal(IDH, uploads={"file": row["t2"], **mask})
    assert "not a NIfTI file" in server.refusal(IDH, unmasked, {"label": tmp_path / "text.nii.gz"})
    assert "no image 'nobody'" in server.refusal(IDH, "nobody", mask)
    assert f"Did you mean {IDH}?" in server.refusal("varivit_glioma", unmasked, mask)
    assert server.infer(IDH, unmasked, mask)["probabilities"] == same(by_runner()[1])


@pytest.mark.parametrize("sequence", PROSTATE)
def test_the_code_map_lands_on_the_lesion(server, studies, case, packed, tmp_path, sequence):
    row = case(STAGE1)
    inputs = files(row, [*PROSTATE, "mask"])
    query = {"image": case_folder(studies / f"coded {sequence}", inputs), "output": "image"}
    with server.send("POST", f"/infer/{STAGE1}", query, [("params", {"sequence": sequence})]) as response:
        (tmp_path / "codes.nii.gz").write_bytes(response.read())
    result, scan = nib.load(tmp_path / "codes.nii.gz"), nib.load(row[sequence])
    labels = np.asanyarray(result.dataobj)
    assert labels.shape == scan.shape
    np.testing.assert_allclose(result.affine, scan.affine, atol=1e-4)
    center = positions(scan.shape, scan.affine)[labels > 0].mean(axis=0)
    assert np.linalg.norm(center - np.array(row["point_ras"].split(), float)) < max(scan.header.get_zooms())
    codes = Predictor(STAGE1, model_dir=packed[STAGE1] / "models").predict(inputs)["codes"]
    assert set(np.unique(labels)) == {0, *(codes[PROSTATE.index(sequence)].ravel() + 1)}


def test_a_viewer_gets_the_flair_of_a_folder_and_other_sites_get_nothing(server, studies, case):
    image = case_folder(studies / "viewed", files(case(), [*BRAIN, "mask"]))
    server.infer(IDH, image)
    with server.send("GET", "/datastore/image", {"image": image}, headers={"Origin": "http://other.test"}) as response:
        assert response.read() == case()["flair"].read_bytes()
        assert "access-control-allow-origin" not in response.headers
