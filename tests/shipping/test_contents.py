import json
import shutil

import pytest
import torch
from lesionkit.cohort.patients import patient_hash
from lesionkit.errors import UserError
from lesionkit.files import FOLDERS_IN_TEXT, digest
from lesionkit.shipping.contents import OVERLAYS, impersonal, require_publishable
from lesionkit.shipping.pack import pack_bundle
from lesionkit.shipping.predictor import Predictor

from tests.helpers import BUNDLES, IDH, SMALL, STAGE1, STAGE2, TUMOR_TYPE, edited, run


def edit(file, **entries):
    file.write_text(json.dumps(json.loads(file.read_text()) | entries))


def text_of(folder):
    return "".join(file.read_text(errors="ignore") for file in folder.rglob("*") if file.is_file())


@pytest.fixture
def packed(once, tmp_path):
    made = once("small pack", lambda to: pack_bundle(IDH, to, run(IDH, "training", to, **SMALL) / "models"))
    return shutil.copytree(made / IDH, tmp_path / IDH)


@pytest.mark.parametrize("bundle", [IDH, TUMOR_TYPE, STAGE1, STAGE2])
def test_a_stock_bundle_ships_whole(tmp_path, bundle):
    def files(folder):
        return {
            file.relative_to(folder)
            for part in ("scripts", "configs")
            for file in (folder / part).rglob("*")
            if file.suffix in (".json", ".yaml", ".conf", ".py")
        }

    assert files(pack_bundle(bundle, tmp_path)) == files(BUNDLES / bundle)
    for name in ("train.json", "inference.json"):
        config = json.loads((BUNDLES / bundle / "configs" / name).read_text())
        assert impersonal(config, BUNDLES / bundle) == config


def test_the_listed_overlays_all_exist():
    assert {file.stem for file in BUNDLES.glob("*/configs/variants/*.yaml")} == set(OVERLAYS)


def test_a_working_copy_ships_only_what_the_model_needs(tmp_path):
    copy = pack_bundle(IDH, tmp_path / "work")
    for name in ("train.json", "inference.json"):
        edit(
            copy / "configs" / name, manifest="SECRET/cases.csv", cache_dir="/SECRET/cache", note="SECRET", mrn=7654321
        )
    edit(copy / "configs/inference.json", note="$None", mrn="$None")
    (copy / "configs/variants/mine.yaml").write_text("# SECRET\nepochs: 3")
    (copy / "configs/variants/tiny.yaml").write_text("output_dir: SECRET")
    (copy / "scripts/tidy_up.py").write_text("SKIP = ['SECRET']")
    (copy / "docs/SECRET.png").write_text("a scan")
    (tmp_path / "own.yaml").write_text("root: /SECRET/site\ndataset_dir: '@root'")
    model = run(
        IDH,
        "training",
        tmp_path,
        [tmp_path / "own.yaml", "tiny"],
        **SMALL,
        **{"train#handlers#3#log_dir": f"{tmp_path}/SECRET"},
    )
    packed = pack_bundle(copy, tmp_path / "dist", model / "models")
    assert "SECRET" not in text_of(packed) + str(list(packed.rglob("*")))
    assert "7654321" not in (packed / "configs/train.json").read_text()
    assert Predictor(packed).model.name == Predictor(IDH, model_dir=model / "models").model.name


def test_a_path_that_cannot_be_left_out_stops_the_pack(tmp_path):
    copy = pack_bundle(IDH, tmp_path / "work")
    with (copy / "scripts/idh_bundle.py").open("a") as script:
        script.write('DATA = "/home/ann/study/scans"\n')
    with pytest.raises(UserError, match=r"scripts/idh_bundle.py, line \d+, names a path"):
        pack_bundle(copy, tmp_path / "dist")
    assert list((tmp_path / "dist").iterdir()) == []


@pytest.mark.parametrize(
    "stray",
    [
        "eval/predictions.csv",
        "models/run.json",
        "configs/variants/mine.yaml",
        "scripts/mine.py",
        "lesionkit/scan.png",
        ".notes",
    ],
)
def test_anything_else_in_a_pack_is_found(packed, stray):
    require_publishable(packed)
    (packed / stray).parent.mkdir(exist_ok=True)
    (packed / stray).write_text("x: 1")
    with pytest.raises(UserError, match=f"{stray} is no part of a pack"):
        require_publishable(packed)


def test_a_place_that_was_edited_into_a_pack_is_found(packed):
    edit(packed / "configs/inference.json", manifest="ward7.csv")
    with pytest.raises(UserError, match="sets manifest"):
        require_publishable(packed)


def test_what_is_shared_holds_no_hash_of_a_patient(tmp_path):
    ids = [str(7_000_000 + 1234 * number) for number in range(12)]
    manifest = edited(SMALL["manifest"], tmp_path / "cases.csv", lambda rows: rows.assign(patient_id=ids))
    models = run(IDH, "training", tmp_path, **SMALL | {"manifest": manifest}) / "models"
    shared = (models / "model.json").read_text() + text_of(pack_bundle(IDH, tmp_path / "dist", models))
    assert all(patient_hash(one) in (models / "patients.json").read_text() for one in ids)
    assert not any(hashed(one) in shared for one in ids for hashed in (patient_hash, digest, '"{}"'.format))


def test_card_and_metadata_describe_other_classes_sequences_and_nested_overrides(tmp_path):
    manifest = edited(SMALL["manifest"], tmp_path / "cases.csv", lambda rows: rows.assign(label=["G2", "G3"] * 6))
    nested = {
        "learner#calibration": False,
        "train#trainer#max_epochs": 2,
        "preprocessing#transforms#1#sizes": [48, 64, 80],
    }
    run(
        IDH,
        "training",
        tmp_path,
        **SMALL | {"manifest": manifest},
        classes=["G2", "G3"],
        sequences=["flair", "t1c"],
        **nested,
    )
    packed = pack_bundle(IDH, tmp_path / "dist", tmp_path / "models")
    card, metadata = (packed / "docs/README.md").read_text(), (packed / "configs/metadata.json").read_text()
    for words in ("G2 or G3", "flair and t1c", "48, 64 or 80 mm"):
        assert words in card
        assert words in metadata
    assert "for 2 epochs" in card
    assert "Probabilities are not calibrated" in card
    for words in ("wildtype", "IDH", "four", "96 mm", "T2"):
        assert words not in card + metadata
    assert json.loads(metadata)["network_data_format"]["inputs"]["image"]["spatial_shape"] == ["4+2*n"] * 3
    assert Predictor(packed).network(torch.zeros(1, 2, 6, 6, 6)).shape == (1, 2)


def test_a_pack_of_significance_says_nothing_of_risk_groups(stored):
    manifest = edited(
        stored / "prostate/risk.csv", stored / "two.csv", lambda rows: rows.assign(label=["yes", "no"] * 9)
    )
    settings = {"channels": [4, 8, 8], "codes": 8, "width": 16, "epochs": 1, "stage1_dir": stored / STAGE1 / "models"}
    run(STAGE2, "training", stored, ["significance", "tiny"], manifest=manifest, **settings)
    packed = pack_bundle(STAGE2, stored / "dist", stored / "models")
    described = (packed / "docs/README.md").read_text() + (packed / "configs/metadata.json").read_text()
    assert described.count("insignificant or significant") >= 3
    assert not any(words in described.lower() for words in ("risk", "medium", "are calibrated"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("t2: /data/Jane Doe/t2.nii.gz does not exist", "t2: t2.nii.gz does not exist"),
        ("/a/b/one.nii and /c/d/two.nii", "one.nii and two.nii"),
        (r"t1 (C:\Users\ann\My Scans\t1.nii) is blank", "t1 (t1.nii) is blank"),
        (r'{"x": "\\\\server\\share\\f.csv"}', '{"x": "f.csv"}'),
        ("LPS/RAS, 3 / 4, 1p/19q and https://example.org/a/b", "LPS/RAS, 3 / 4, 1p/19q and https://example.org/a/b"),
    ],
)
def test_folders_are_found_in_text(text, expected):
    assert FOLDERS_IN_TEXT.sub("", text) == expected
