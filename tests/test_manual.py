"""The commands of the README and the tutorials, run as they are printed there, on small phantoms."""

import json
import re
import shlex
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from lesionkit.bundle_folders import NAMES
from lesionkit.spec.meanings import SETTINGS
from lesionkit.workflows.catalogue import Catalogue
from lesionkit.workflows.run_help import defaults_in_words

from tests.dicom import write_series
from tests.helpers import BRAIN, BUNDLES, INFERENCE_IDS, ROOT, STORED, edited, table

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(BUNDLES.glob("*/docs/README.md"))]
SMALL = {
    "auto": "--folds 2 --encoder none --prepare never",
    "cross_validation": "tiny --folds 2 --epochs 2 --channels 4,8,8 --codes 8",
    "check": "--voxel_mm 4 --prepare never",
    **dict.fromkeys(INFERENCE_IDS, "--prepare never"),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks(page, language=""):
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", (ROOT / page).read_text())
    return [text for kind, text in found if kind == language]


def commands(page):
    lines = "".join(blocks(page) + blocks(page, "bash")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("lesionkit ")]


def follow(lesionkit, page, report=False):
    """Returns what each command printed."""
    printed = []
    for command in commands(page):
        if command[0] == "phantom":
            command += ["--cases", "8"]
        elif command[0] == "run" and "--help" not in command:
            command += [*SMALL[command[2]].split(), "--report", str(report and command[2] not in INFERENCE_IDS)]
        printed.append(lesionkit(*command))
    assert all(
        "Next, " in text for text, command in zip(printed, commands(page), strict=True) if command[0] == "manifest"
    )
    return printed


def scored(folder):
    return json.loads(Path(folder, "metrics.json").read_text())["cases"]


def lay_out(rows, place, names):
    """Copies the scans of `rows` to `place`, which may hold {number} and {name}."""
    for number, row in rows.iterrows():
        for column, name in names.items():
            (target := Path(place.format(number=number + 1, name=name))).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(STORED / "brain" / row[column], target)


def test_the_readme(lesionkit):
    *_, study, help_text = follow(lesionkit, "README.md")
    assert scored("first/results") == 8
    assert "To predict new cases" in study and "--covariates" in help_text


def test_the_brain_tutorial(lesionkit):
    rows = table(STORED / "brain/idh.csv")[:8]
    names = dict(zip([*BRAIN, "mask"], ["FLAIR", "T2", "T1", "T1c", "tumor_segmentation"], strict=True))
    lay_out(rows, "data/ucsf/UCSF-PDGM-{number:04}_nifti/UCSF-PDGM-{number:04}_{name}.nii.gz", names)
    ids = [f"UCSF-PDGM-{number:03}" for number in rows.index + 1]
    pd.DataFrame({"ID": ids, "IDH": rows["label"]}).to_csv("UCSF-PDGM-metadata_v2.csv", index=False)
    edited(STORED / "brain/idh.csv", Path("data/upenn/manifest.csv"), lambda rows: rows[8:])
    for label, folder in (("glioma", "gliomas"), ("metastasis", "metastases")):
        place = Path(f"data/{folder}/manifest.csv")
        edited(STORED / "brain/type.csv", place, lambda rows, label=label: rows[rows["label"] == label])
    follow(lesionkit, "docs/brain.md")
    assert [scored(folder) for folder in ("idh/eval", "idh/upenn", "type/eval")] == [8, 4, 12]


def test_the_prostate_tutorial(lesionkit):
    findings = []
    for number, row in table(STORED / "prostate/risk.csv")[:12].iterrows():
        patient = f"ProstateX-{number:04}"
        for column, series in (("t2", "4.000000-t2tsetra-1"), ("adc", "7.000000-ep2dADC-1")):
            scan = nib.load(STORED / "prostate" / row[column])
            write_series(Path("data/prostatex", patient, "study", series), scan.get_fdata(), scan.affine)
        position = " ".join(map(str, np.array(row["point_ras"].split(), float) * [-1, -1, 1]))
        findings.append({"ProxID": patient, "fid": 1, "pos": position, "ClinSig": row["label"] != "low"})
    pd.DataFrame(findings).to_csv("ProstateX-Findings-Train.csv", index=False)
    edited(STORED / "prostate/risk.csv", Path("new.csv"), lambda rows: rows[-2:].drop(columns="label"))
    imported, *_ = follow(lesionkit, "docs/prostate.md")
    assert [scored(f"{folder}/eval") for folder in ("prostate", "stage1", "stage2")] == [12] * 3
    assert table("prostate/new/predictions.csv")["p_significant"].notna().sum() == 2
    assert shlex.split(imported.splitlines()[-1])[1:] == commands("docs/prostate.md")[1][:-2]


def test_your_own_question(lesionkit):
    page, rows = "docs/own-question.md", table(STORED / "brain/idh.csv")
    lay_out(rows[:10], "scans/G{number:03}/{name}.nii.gz", {name: name for name in ("flair", "t1c", "mask")})
    Path("scans/G002/t1c.nii.gz").unlink()
    headers = re.search(r"(?m)^\| (Folder .*) \|$", (ROOT / page).read_text())[1].split(" | ")
    cells = [(f"G{n + 1:03}", 4471 + n, f"G{2 + n % 2}", 30 + 7 * n % 40, "FM"[n % 3 % 2]) for n in range(10)]
    pd.DataFrame(cells, columns=headers).to_excel("patients.xlsx", index=False)
    Path("question.yaml").write_text(*blocks(page, "yaml"))
    reader = pd.DataFrame({"case_id": [row[0] for row in cells], "p_G3": np.linspace(0.1, 0.9, 10)})
    reader.to_csv("radiologist.csv", index=False)
    external = {"label": ["G2", "G3"], "age": [50, 60], "sex": ["female", "male"]}
    edited(STORED / "brain/idh.csv", Path("external/manifest.csv"), lambda rows: rows[10:].assign(**external))

    imported, *_ = follow(lesionkit, page, report=True)
    assert [scored(f"grade/{folder}") for folder in ("results", "external")] == [10, 2]
    assert any(Path("grade/comparison").iterdir())
    figures = [f"{name}.{kind}" for name in ("flow", "roc", "calibration", "decision_curve") for kind in ("svg", "pdf")]
    for name in (*figures, *re.findall(r"`(table_\w+\.csv|\w+\.md)`", (ROOT / page).read_text())):
        assert Path("grade/results/paper", name).is_file()
    advised = shlex.split(imported.splitlines()[-1])[1:]
    assert ", 0 error" in lesionkit(*advised, *SMALL["check"].split(), "--report", "false", "--output_dir", "advised")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_names_only_what_exists(page):
    for command in commands(page):
        if command[0] == "run" and command[1] != "BUNDLE":
            bundle = Catalogue(page.parents[1] if command[1] == "." else BUNDLES / command[1])
            assert command[2] in (*bundle.run_ids, "--help")
            assert {word[2:] for word in command if word.startswith("--")} <= {*SETTINGS, "help"}
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_no_table_gives_a_setting_another_default_or_meaning_than_the_help():
    bundles = [Catalogue(BUNDLES / name) for name in NAMES]
    defaults = [defaults_in_words(bundle, base) for bundle in bundles for base in bundle.configs]
    for page in PAGES:
        for header, body in re.findall(r"(?m)^(\|.*\| Default \|.*)\n((?:\|.*\n)+)", page.read_text()):
            for line in body.splitlines():
                row = dict(
                    zip(*([cell.strip(" `") for cell in text.split("|")] for text in (header, line)), strict=True)
                )
                if (name := line.split("|")[1].strip(" `-").partition("`")[0]) in SETTINGS:
                    assert row["Default"] in [own.get(name) for own in defaults], (page.name, name)
                    assert row.get("Meaning", SETTINGS[name]) == SETTINGS[name], (page.name, name)
