"""Choosing among segments, channels and marked points."""

from functools import partial

import numpy as np
import pytest
from lesionkit.cohort.manifest import ManifestReader, read_manifest
from lesionkit.errors import UserError
from lesionkit.imaging.cache import CropCache
from lesionkit.imaging.lesion import locate_lesion
from lesionkit.imaging.loading import LoadImagesd, read_volume
from lesionkit.imaging.outlines.choice import chosen_mask
from lesionkit.imaging.outlines.names import named_by
from lesionkit.imaging.outlines.reading import read_mask
from lesionkit.imaging.outlines.segment import Segment
from lesionkit.imaging.prostate_crop import CropProstateLesiond
from lesionkit.imaging.volume import Volume
from lesionkit.shipping.predictor import Predictor
from lesionkit.spec.declaration import Declaration

from tests.dicom import write_series
from tests.helpers import (
    BRAIN,
    IDH,
    STORED,
    brain_crop,
    edited,
    positions,
    sample_data,
    save,
    saved,
    small_brain,
    table,
)
from tests.imaging.volumes import AFFINE
from tests.outlines import write_markups, write_seg, write_slicer_segments

VOXELS = positions((40, 46, 36), np.eye(4))


def ball(radius, x=21.3):
    return np.linalg.norm(VOXELS - (x, 20.6, 17.2), axis=-1) < radius


def segments(arrays, affine=None):
    affine = np.eye(4) if affine is None else affine
    return [Segment(n, name, partial(Volume, data, affine)) for n, (name, data) in enumerate(arrays.items(), start=1)]


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("case"), small_brain())


NAMED = segments(dict.fromkeys(["Tumor", "Edema, left", "Lesion 2", "7", "2", "Ödem", "edema", "twin", "Twin"]))


@pytest.mark.parametrize(
    ("given", "numbers"),
    [
        *((form, [1]) for form in ("Tumor", " TUMOR ", 1, 1.0, "1.0", "1,0", "#1", np.int64(1), ["tumor"])),
        *(
            (form, [1, 3])
            for form in ("1,3", "1,3,40", "1 3", "[1, 3]", [1, "lesion 2"], "tumor; Lesion_2", "['Tumor', 3]")
        ),
        *(("edema,left", [2]), ("Edema, left, tumor", [1, 2]), ("edema, tumor", [1, 7]), ("#2", [2])),
        *(("O\u0308DEM", [6]), ("Twin", [9])),
    ],
)
def test_mask_value_takes_names_and_numbers(given, numbers):
    assert [segment.number for segment in named_by(given, NAMED, "it")] == numbers


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("2", "could be any of"),
        ("TWIN", "as in #8"),
        ("tumor,core", "'core'. It has 1 \"Tumor\""),
        (0, "nothing"),
        ("[]", "nothing"),
    ],
)
def test_a_doubtful_or_unknown_name_is_refused(given, message):
    with pytest.raises(UserError, match=message):
        named_by(given, NAMED, "it")


@pytest.mark.parametrize(
    "arrays",
    [
        {"core": ball(3), "Whole tumour": ball(9)},
        {"Necrosis": ball(3), "Edema": ball(9) & ~ball(6), "EnhancingTumor": ball(6) & ~ball(3)},
        {"Segment_1": ball(9) & ~ball(6), "Segment_2": ball(6)},
        {"Lesion": ball(9), "Segment_2": ball(0)},
    ],
)
def test_segments_that_nest_are_one_lesion(arrays):
    assert np.array_equal(chosen_mask("it", segments(arrays), None, None).at(VOXELS), ball(9))


@pytest.mark.parametrize(
    "arrays",
    [
        {"Lesion 1": ball(4, 10), "Lesion 2": ball(4, 30)},
        {"Lesion 1": ball(6, 15), "Lesion 2": ball(6, 26)},
        {"Core": ball(4, 10), "Edema": ball(4, 30)},
        {"Whole gland": ball(9), "Prostate lesion": ball(6)},
        {"Segment_1": ball(12), "Segment_2": ball(4)},
        {"PTV_60": ball(9), "GTV": ball(6)},
        {"Drüse": ball(9), "Lesion": ball(0)},
    ],
)
def test_other_segments_are_refused_and_listed(arrays):
    with pytest.raises(UserError, match='1 "{}", 2 "{}". Give'.format(*arrays)):
        chosen_mask("it", segments(arrays), None, None)


def test_a_lone_organ_is_taken_with_a_note_unless_it_is_named():
    for given, count in ((None, 1), ("prostate", 0)):
        assert len(chosen_mask("it", segments({"Prostate": ball(9)}), given, None).notes) == count


def test_a_point_chooses_among_lesions():
    arrays = {"Prostate": ball(17), "Lesion 1": ball(4, 10), "Lesion 2": ball(4, 30)}
    assert np.array_equal(chosen_mask("it", segments(arrays), None, np.array([29, 20, 17])).at(VOXELS), ball(4, 30))


def test_the_parts_of_real_gliomas_nest():
    paths = sorted(sample_data("brain").glob("Brats18*/*seg*"))
    for mask in map(read_volume, paths[:2]):
        parts = {name: mask.data == label for name, label in (("NCR/NET", 1), ("ED", 2), ("ET", 4))}
        assert chosen_mask("it", segments(parts, mask.affine), None, None).data.sum() == (mask.data > 0).sum()
    assert paths


@pytest.mark.parametrize("layered", [True, False])
def test_slicers_cropped_segments_are_placed(tmp_path, layered):
    block = np.zeros_like(ball(0))
    block[3:9, 4:12, 5:8] = True
    arrays = {"Läsion, links": ball(6), "block": block}
    path = write_slicer_segments(tmp_path / "a.seg.nrrd", arrays, AFFINE, layered)
    for given, expected in (("läsion, LINKS", ball(6)), (2, block), ("1,2", ball(6) | block)):
        assert np.array_equal(read_mask(path, {}, given)[0].at(positions(block.shape, AFFINE)), expected)
    with pytest.raises(UserError, match="several segments"):
        read_mask(path, {})


def test_slicers_own_files_are_read():
    folder = sample_data("formats/slicer")
    labels, layered = read_volume(folder / "Segmentation.seg.nrrd"), folder / "SegmentationOverlapping.seg.nrrd"
    points = positions(labels.data.shape, labels.affine)
    for path in (labels.name, layered):
        assert np.array_equal(read_mask(path, {}, "Right lung")[0].at(points), labels.data == 5)
        with pytest.raises(UserError, match='1 "ribs", 2 "cervical'):
            read_mask(path, {})
    assert np.subtract(read_mask(layered, {}, "overlapping sphere")[0].data.shape, 2).tolist() == [49, 49, 15]


CORE, RIM, OTHER = ball(3), ball(6) & ~ball(3), ball(2, 8)
ONE_HOT = {
    "no background": np.stack([CORE, RIM], -1).astype(np.uint8),
    "background first": np.stack([~ball(6), CORE, RIM], -1).astype(np.float32),
    "background last, as a vector": 255 * np.stack([CORE, RIM, ~ball(6)], -1).astype(np.uint8)[..., None, :],
    "overlapping, with an empty one": np.stack([CORE, ball(6), ball(0)], -1).astype(np.int16),
    "softmax": np.stack([1 - 0.96 * ball(6), 0.96 * CORE + 0.48 * RIM, 0.48 * RIM], -1).astype(np.float32),
}


@pytest.mark.parametrize("form", ONE_HOT)
def test_one_hot_channels_give_the_crop_of_their_label_map(tmp_path, case, form):
    given = case | {"mask": save(tmp_path / "hot.nii", ONE_HOT[form])}
    assert np.array_equal(brain_crop(given)[0], brain_crop(case)[0])
    if form != "softmax":
        assert brain_crop(given | {"mask_value": "1"})[1]["volume_ml"] == pytest.approx(CORE.sum() / 1000)


def test_other_4d_files_are_no_masks(tmp_path, case):
    scans = np.stack([small_brain()[key] for key in BRAIN], -1)
    for data, value, message in (
        (scans, None, "is not a mask"),
        (np.moveaxis(ONE_HOT["no background"], 3, 0), None, "channels first"),
        (np.stack([CORE + 2 * RIM] * 2, -1).astype(np.uint8), None, "one channel for each label"),
        (ONE_HOT["background first"], 3, "channels 1 to 2"),
    ):
        with pytest.raises(UserError, match=message):
            brain_crop(case | {"mask": save(tmp_path / "hot.nii", data), "mask_value": value})


def center(**case):
    return locate_lesion(LoadImagesd(["t2"])(case)).center.tolist()


@pytest.mark.parametrize("column", ["mask", "point_lps", "point_ras"])
@pytest.mark.parametrize(
    ("name", "system"),
    [*(("F.fcsv", one) for one in ("LPS", "RAS", "0", "1")), ("F.mrk.json", "LPS"), ("F.mrk.json", "RAS")],
)
def test_markups_say_their_own_axes(tmp_path, column, name, system):
    assert center(**{column: write_markups(tmp_path / name, {"F-1": (1, 2, 3)}, system)}) == [1, 2, 3]
    two = {column: write_markups(tmp_path / name, {"F-1": (1, 2, 3), "b, c": (4, 5, 6)}, system)}
    assert center(**two, mask_value="B, C") == center(**two, mask_value=2) == [4, 5, 6]
    with pytest.raises(UserError, match='several points: 1 "F-1", 2 "b, c"'):
        center(**two)


def test_unusable_markups_are_refused(tmp_path):
    path = tmp_path / "F.mrk.json"
    write_markups(path, {"F": (1, 2, 3)})
    text = path.read_text()
    with pytest.raises(UserError, match="disagree"):
        center(mask=path, point_ras="9 9 9")
    for changed, message in (
        (text[:50], "damaged"),
        (text.replace("LPS", "IJK"), "LPS or RAS"),
        (text.replace("Fiducial", "Line"), "type Line"),
        (text.replace('"F",', '"F", "positionStatus": "missing",'), "no point"),
    ):
        path.write_text(changed)
        with pytest.raises(UserError, match=message):
            center(mask=path)


def test_a_marked_point_picks_a_component_and_mask_value_stays_the_masks(tmp_path, case):
    mask = save(tmp_path / "two.nii", (2 * (ball(6) | OTHER)).astype(np.uint8))
    point = write_markups(tmp_path / "F.fcsv", {"F": (8, 20, 17)})
    assert center(t2=case["t2"], mask=mask, point_lps=point, mask_value=2) == pytest.approx(VOXELS[OTHER].mean(axis=0))


@pytest.mark.parametrize("column", ["mask", "point_lps"])
def test_a_manifest_finds_markups_and_the_cache_sees_them_change(tmp_path, case, column):
    (tmp_path / "cases.csv").write_text(f"case_id,t2,{column}\na,{case['t2']},F.mrk.json\n")
    (row,) = read_manifest(tmp_path / "cases.csv", ["t2"], lambda _: None)
    cache = CropCache([LoadImagesd(["t2"]), CropProstateLesiond(["t2"], (16, 16, 4))], tmp_path / "cache")
    for point in ([20, 20, 17], [22.5, 20, 17]):
        write_markups(tmp_path / "F.mrk.json", {"F": point})
        assert cache.facts(cache.entry(row)) is None
        assert cache.build(row, cache.entry(row))[0]["center"] == point
    assert (row.is_point, row.has_mask) == (True, False)


def test_a_json_list_of_names_stays_several():
    rows = [{"case_id": "a", "t2": "a.nii", "mask": "a.dcm", "mask_value": ["Tumor", "Lesion 2"]}]
    (row,) = ManifestReader(Declaration(("t2",)), lambda _: None).read_rows(rows)
    assert [segment.number for segment in named_by(row.inputs["mask_value"], NAMED, "it")] == [1, 3]


def test_the_predictor_answers_a_seg_as_its_label_map(tmp_path):
    case = table(edited(STORED / "brain/idh.csv", tmp_path / "cases.csv")).iloc[0][[*BRAIN, "mask"]].to_dict()
    mask = read_volume(case["mask"])
    files = write_series(tmp_path / "scan", mask.data, mask.affine)
    seg = write_seg(tmp_path / "seg.dcm", files, {"Brain": np.ones_like(mask.data), "Tumour": mask.data})
    predictor = Predictor(IDH, model_dir=str(STORED / IDH / "models"), device="cpu")
    answer = predictor.predict(case | {"mask": seg, "mask_value": "tumour"})
    assert answer["probabilities"] == pytest.approx(predictor.predict(case)["probabilities"], abs=1e-5)
