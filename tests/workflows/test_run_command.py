import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from lesionkit import __version__, cli
from lesionkit.bundle_folders import NAMES
from lesionkit.spec import meanings
from lesionkit.workflows.catalogue import Catalogue, overlay_meaning
from lesionkit.workflows.entry import load_config
from lesionkit.workflows.run_help import defaults_in_words

from tests.helpers import (
    BUNDLES,
    IDH,
    SMALL,
    STAGE1,
    STAGE2,
    assert_same_weights,
    finished,
    record,
    run,
    table,
    weights,
)

QUICK = [part for name, value in SMALL.items() for part in (f"--{name}", value)] + ["--report", "false"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_is_the_same_run_as_monais(lesionkit, tmp_path):
    Path("mine.yaml").write_text("weight_decay: 0.2")
    settings = {"optimizer#lr": 1e-2, "operating_point": [0.3, 0.7], "schedule#decay": False}
    theirs = run(IDH, "training", tmp_path / "monai", ["tiny", tmp_path / "mine.yaml"], **SMALL, **settings)
    typed = "--optimizer#lr 1e-2 --operating_point [0.3,0.7] --schedule#decay false --device=cpu"
    places = ["--model-dir", "1e3/models", "--output_dir", "1e3/eval"]
    log = lesionkit("run", IDH, "training", "tiny", "mine.yaml", *QUICK, *typed.split(), *places)
    assert_same_weights(weights(Path("1e3")), weights(theirs))
    assert record(Path("1e3"))["settings"] == record(theirs)["settings"]
    assert table("1e3/eval/predictions.csv").equals(table(theirs / "eval/predictions.csv"))
    assert "Device: " in log.splitlines()[0] and str(tmp_path) not in log

    advised = log[log.rindex("lesionkit run") :].replace("\\", "").replace("NEW.csv", str(SMALL["manifest"]))
    lesionkit(*advised.split()[1:], "features")
    assert len(table("predictions/predictions.csv")) == 12
    lesionkit("run", BUNDLES / IDH, "validation", "tiny", *QUICK, *places)
    assert Path("1e3/eval/validation_metrics.json").is_file()


def test_a_pack_of_an_earlier_version_runs(lesionkit, stored):
    shutil.unpack_archive(stored / "bundles.zip", "old")
    pack = next(Path("old").glob(f"**/{IDH}"))
    shutil.copytree(stored / "packed/models", pack / "models", dirs_exist_ok=True)
    lesionkit("run", pack, "inference", "--manifest", SMALL["manifest"])
    found, expected = table(pack / "eval/predictions.csv"), table(stored / "packed/expected.csv")
    assert list(found["p_mutant"]) == pytest.approx(list(expected["p_mutant"]), abs=1e-3)


def test_an_installed_bundle_keeps_its_work_in_the_current_folder(tmp_path):
    library = tmp_path / "site-packages/lesionkit"
    for name in (STAGE1, STAGE2):
        shutil.copytree(BUNDLES / name / "configs", library / "bundles" / name / "configs")
    (library / "bundle_folders.py").touch()
    first, second = (load_config(library / "bundles" / name, "train.json") for name in (STAGE1, STAGE2))
    assert second["stage1_dir"] == first["model_dir"] == str(tmp_path / "lesionkit_runs" / STAGE1 / "models")
    assert second["output_dir"] == str(tmp_path / "lesionkit_runs" / STAGE2 / "eval")
    assert second["manifest"] == str(tmp_path / "manifest.csv")
    assert not second.is_changed("stage1_dir")  # Or auto would not train a stage 1 of its own.
    chosen = load_config(library / "bundles" / STAGE2, "inference.json", dataset_dir="scans", model_dir="m")
    assert (chosen["manifest"], chosen["model_dir"]) == (str(tmp_path / "scans/manifest.csv"), str(tmp_path / "m"))


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("classes", "[low grade,high grade]", ["low grade", "high grade"]),
        ("classes", "['1,2', \"3\"]", ["1,2", "3"]),
        ("covariates", "[Age at scan]", ["age_at_scan"]),
        ("crop_sizes", "[64, 96]", [64, 96]),
        ("manifest", "[site a/1.csv,b.xlsx#Sheet 2]", ["site a/1.csv", "b.xlsx#Sheet 2"]),
        ("manifest", "a, b.csv", "a, b.csv"),
    ],
)
def test_lists_need_no_inner_quotes(tmp_path, name, typed, meant):
    read = load_config(BUNDLES / IDH, "train.json", **{name: typed})[name]
    assert json.loads(json.dumps(read).replace(f"{tmp_path}/", "")) == meant


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rnu", "Did you mean run?"),
        ("pack idh out", f"Did you mean {IDH}?"),
        ("manifest egd . --lables a.csv", "Did you mean --labels?"),
        ("run varivit_glioma_ihd check", f"Did you mean {IDH}?"),
        (f"run {BUNDLES} check", f"Did you mean {BUNDLES / IDH}?"),
        (f"run {IDH}", "Give a run id after the bundle: check, auto"),
        (f"run {IDH} cross-validation", "Did you mean cross_validation?"),
        (f"run {STAGE1} auto", "Valid: check, training"),
        (f"run {IDH} features", "features is an overlay"),
        (f"run {IDH} training tinny", "Did you mean tiny?"),
        (f"run {IDH} training nowhere.yaml", "no overlay file nowhere.yaml"),
        (f"run {IDH} training cases.csv", "write --manifest cases.csv"),
        (f"run {IDH} training broken.yaml", "cannot be read as YAML"),
        (f"run {IDH} training empty.yaml", "is no overlay"),
        (f"run {IDH} training parent.yaml", "Did you mean optimizer?"),
        (f"run {IDH} training component.yaml", "Did you mean optimizer?"),
        (f"run {IDH} training --epoch 3", "Did you mean epochs?"),
        (f"run {IDH} training --colums {{a:b}}", "Did you mean columns?"),
        (f"run {IDH} training --optimiser#lr 1", "Did you mean optimizer?"),
        (f"run {IDH} training --train::trainr::amp 1", "Did you mean trainer?"),
        (f"run {IDH} training --train#handlers#9#x 1", "counted from 0"),
        (f"run {IDH} training --epochs#x 1", "epochs has no entries inside it"),
        (f"run {IDH} training --manifest", "manifest needs a path"),
        (f"run {IDH} training --config_file a.json", "takes no --config_file"),
        (f"run {IDH} check --manifest cases.csv", r'found:\n  Nr\n  Scan, first\n  Outline\n.*"{case_id:YOUR HEADER,f'),
    ],
)
def test_a_mistake_gets_a_plain_message(lesionkit, line, message):
    files = {
        "cases.csv": "Our study\nNr;Scan, first;Outline\n1;a.nii;b.nii",
        "broken.yaml": "epochs: [",
        "empty.yaml": "",
        "parent.yaml": "optimiser#lr: 0.1",
        "component.yaml": "optimiser: {_target_: torch.optim.SGD}",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    with pytest.raises(SystemExit, match=message.replace("?", r"\?")):
        lesionkit(*line.split())


def test_every_setting_run_id_and_overlay_has_a_meaning_and_is_in_the_help(lesionkit):
    settings, run_ids = set(), set()
    for name in NAMES:
        bundle, text = Catalogue(BUNDLES / name), lesionkit("run", name, "--help")
        own = {key for base in bundle.configs for key in bundle.settings(base)}
        plain = {
            k for c in bundle.configs.values() for k, v in c.items() if not re.search("[$@%{]", str(v)) and v != []
        }
        assert plain - {"bundle_name"} <= own, "Settings come before bundle_name."
        assert set(re.findall(r"^  --(\w+)", text, re.M)) == own
        assert "$" not in text and "_target_" not in text
        for overlay, file in bundle.overlays.items():
            assert overlay == "evaluate" or (overlay_meaning(file) and f"\n  {overlay} " in text)
        settings, run_ids = settings | own, run_ids | bundle.run_ids.keys()
    assert settings == meanings.SETTINGS.keys(), "Each setting needs its line in spec/meanings.py."
    assert run_ids == meanings.RUN_IDS.keys()
    assert "--epochs" not in lesionkit("run", IDH, "inference", "--help")


def test_the_help_gives_the_defaults_that_a_run_uses():
    config, shown = (
        load_config(BUNDLES / STAGE2, "train.json"),
        defaults_in_words(Catalogue(BUNDLES / STAGE2), "train.json"),
    )
    for name in ("manifest", "model_dir", "output_dir", "stage1_dir"):
        assert Path(shown[name]) == Path(config[name]).resolve()
    assert [shown[name] for name in ("epochs", "sequences", "report")] == ["200", "t2,adc", "true"]


def test_help_does_not_wait_for_torch():
    program = f"from lesionkit.cli import main; import sys; main(['run', '{IDH}', '-h']); print(*sys.modules)"
    assert not {"torch", "monai", "pandas"} & set(finished([sys.executable, "-c", program]).stdout.split())


def test_each_command_has_a_clean_help(lesionkit):
    assert lesionkit("--version") == f"lesionkit {__version__}\n"
    for name in cli.COMMANDS:
        text = lesionkit(name, "--help")
        assert f"lesionkit {name}" in text and "fire" not in text.lower() and name in lesionkit()
