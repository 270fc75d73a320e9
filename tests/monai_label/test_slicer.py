import nibabel as nib
import numpy as np
import pytest
from lesionkit.imaging.segmenter.saved import CORRECTED, MODEL_MADE, origin
from lesionkit.shipping.predictor import Predictor
from scipy import ndimage

from tests.helpers import BRAIN, IDH, STAGE1, STAGE2, save
from tests.monai_label.cases import CLASSIFIERS, LIVE, case_folder, same, stacked
from tests.monai_label.plugin import Plugin
from tests.outlines import write_slicer_segments

pytestmark = LIVE


@pytest.fixture
def plugin(label_venv, server, tmp_path):
    return Plugin(label_venv, server, tmp_path)


@pytest.fixture
def folder(studies, case, request):
    """`folder(bundle, *names)` is the id of a new case with those files."""

    def make(bundle, *names):
        return case_folder(studies / f"é {request.node.name}", {name: case(bundle)[name] for name in names})

    return make


def mask_of(row):
    return np.asanyarray(nib.load(row["mask"]).dataobj) > 0


@pytest.mark.parametrize("bundle", CLASSIFIERS)
def test_the_class_and_its_probability_are_shown(plugin, folder, case, by_runner, bundle):
    plugin.next_sample(image=folder(bundle, *(["t2", "adc"] if bundle == STAGE2 else BRAIN), "mask"))
    mask, (prediction, probabilities) = mask_of(case(bundle)), by_runner(bundle)
    assert plugin.shown() == ["lesion"]
    assert np.array_equal(plugin.segments["lesion"], mask)

    assert plugin.run(f"{bundle}_answer")["probabilities"] == same(probabilities)
    (point,) = plugin.markers[0]["controlPoints"]
    assert point["label"] == f"{prediction}, probability {probabilities[prediction]:.2f}"
    assert plugin.markers[0]["coordinateSystem"] == "RAS"
    center = nib.affines.apply_affine(plugin.volume.affine, ndimage.center_of_mass(mask))
    assert point["position"] == pytest.approx(center, abs=0.1)

    plugin.run(f"{bundle}_outline")
    assert plugin.shown() == [prediction]
    assert np.array_equal(plugin.segments[prediction], mask)
    plugin.submit()
    assert plugin.run(f"{bundle}_answer")["probabilities"] == same(probabilities)


@pytest.mark.parametrize("same_grid", [False, True])
def test_a_mask_of_another_sequence_is_shown_and_submitted_in_line(plugin, studies, folder, case, by_runner, same_grid):
    row, image = case(), folder(IDH, "t2", "t1", "t1c", "mask")
    flair, mask, steps = nib.load(row["flair"]), mask_of(row), np.array([4, -3, 0])
    if same_grid:
        save(studies / image / "flair.nii.gz", np.roll(flair.dataobj, steps, axis=(0, 1, 2)), flair.affine)
        mask = np.roll(mask, steps, axis=(0, 1, 2))
    else:
        affine = flair.affine @ nib.affines.from_matvec(np.eye(3), steps + 0.4)
        save(studies / image / "flair.nii.gz", np.asanyarray(flair.dataobj), affine)
    plugin.next_sample(image=image)
    assert np.array_equal(plugin.segments["lesion"], mask)
    plugin.run(f"{IDH}_answer")
    center = nib.affines.apply_affine(plugin.volume.affine, ndimage.center_of_mass(mask))
    assert plugin.markers[0]["controlPoints"][0]["position"] == pytest.approx(center, abs=0.5)
    prediction, probabilities = by_runner()
    plugin.run(f"{IDH}_outline")
    assert np.array_equal(plugin.segments[prediction], mask)
    plugin.submit()
    assert plugin.run(f"{IDH}_answer")["probabilities"] == pytest.approx(probabilities, abs=0.05)


def test_a_new_case_is_drawn_submitted_and_classified(plugin, server, studies, folder, case, by_runner):
    plugin.next_sample(image=(image := folder(IDH, *BRAIN)), remote=True)
    server.set_info(image, mask_value=7)
    assert plugin.shown() == []
    with pytest.raises(plugin.Refusal, match="Nothing is drawn"):
        plugin.submit()
    plugin.run("segmenter")
    drawn, mask = plugin.segments["lesion"], mask_of(case())
    assert (drawn & mask).sum() > 0.75 * (drawn | mask).sum()
    with pytest.raises(plugin.Refusal, match="Submit Label first"):
        plugin.run(f"{IDH}_answer")
    plugin.run("stored_mask")
    plugin.submit()
    assert origin(stored := studies / "labels/final" / f"{image}.nii.gz") == MODEL_MADE
    plugin.segments |= {"lesion": mask, "Brain": ~mask}
    with pytest.raises(plugin.Refusal, match="Brain would count as the lesion"):
        plugin.submit()
    del plugin.segments["Brain"]
    plugin.submit()
    assert origin(stored) == CORRECTED
    assert plugin.run(f"{IDH}_answer")["probabilities"] == same(by_runner()[1])


def test_a_mask_may_be_submitted_as_slicers_own_file(plugin, studies, folder, case, by_runner):
    plugin.next_sample(image=folder(IDH, *BRAIN))
    mask = mask_of(case())
    segments = {"lesion": np.zeros_like(mask), "mutant": mask, "code_0": np.roll(mask, 9, axis=0)}
    path = write_slicer_segments(plugin.folder / "drawn.seg.nrrd", segments, plugin.volume.affine, True)
    plugin.client.save_label(plugin.sample["id"], str(path), params={"label_info": [{"name": n} for n in segments]})
    assert [origin(file) for file in studies.glob(f"labels/final/{plugin.sample['id']}.*")] == [None]
    assert plugin.run(f"{IDH}_answer")["probabilities"] == same(by_runner()[1])


def test_the_codes_keep_their_names_and_are_not_taken_for_a_mask(plugin, folder, case, packed):
    plugin.next_sample(image=folder(STAGE1, "t2", "adc", "mask"))
    plugin.run(STAGE1)
    inputs = {name: case(STAGE1)[name] for name in ("t2", "adc", "mask")}
    codes = Predictor(STAGE1, model_dir=packed[STAGE1] / "models").predict(inputs)["codes"][0]
    assert set(plugin.shown()) == {"lesion", *(f"code_{code}" for code in np.unique(codes))}
    with pytest.raises(plugin.Refusal, match="code map is no mask"):
        plugin.submit()


@pytest.mark.parametrize("remote", [False, True])
def test_a_scan_of_several_files_and_a_4d_file_open(plugin, studies, case, remote):
    row, image = case(), f"pair {remote}"
    case_folder(studies / image, {name: row[name] for name in ("t2", "t1", "t1c", "mask")})
    flair = nib.load(row["flair"])
    nib.save(nib.Nifti1Pair(np.asanyarray(flair.dataobj), flair.affine), studies / image / "flair.hdr")
    plugin.next_sample(image=image, remote=remote)
    assert np.array_equal(plugin.volume.dataobj, flair.dataobj)
    assert np.array_equal(plugin.segments["lesion"], mask_of(row))
    plugin.client.upload_image(str(stacked(plugin.folder / "stack.nii.gz", row, BRAIN)), f"stack {remote}")
    plugin.next_sample(image=f"stack {remote}", remote=remote)
    assert plugin.volume.shape == (*flair.shape, 4)


def test_next_sample_finds_a_new_folder(plugin, studies, case):
    case_folder(studies / " 0 first", {name: case()[name] for name in BRAIN})
    plugin.next_sample("first")
    assert plugin.sample["id"] == " 0 first"
    assert np.array_equal(plugin.volume.dataobj, nib.load(case()["flair"]).dataobj)
    with pytest.raises(plugin.Refusal, match="There is no image"):
        plugin.next_sample(image="nobody")


def test_the_plugins_training_options_are_taken(plugin, server):
    options = plugin.options("trainers", IDH) | {"name": "../up", "client_id": "me"}
    assert (
        "letters, digits"
        in server.json("POST", f"/train/{IDH}", {"run_sync": True}, body=options, status=400)["detail"]
    )
