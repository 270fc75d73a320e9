import csv
import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from lesionkit.evaluation.intervals import patient_numbers
from lesionkit.paper import figures, flow
from lesionkit.paper.band import FALSE_RATES, roc_band
from lesionkit.paper.cohort_table import cohort_table
from lesionkit.paper.folder import write_paper
from lesionkit.paper.methods.text import methods, sections
from lesionkit.paper.score_table import score_table
from matplotlib.backends.backend_agg import FigureCanvasAgg
from sklearn.metrics import confusion_matrix, roc_auc_score, roc_curve

from tests.helpers import IDH, metrics, run, table
from tests.paper.studies import made_up_cases, made_up_study

FIGURES = ("roc", "calibration", "decision_curve", "flow")
TEXTS = ("table_cohort.csv", "table_scores.csv", "methods.md", "checklist.md")
ODD = ("=SUM(A1) $x$ <b>&*y*", "_a very long name of a class, " + "w" * 50, "胶质瘤|[a](b)")


def words_in(svg):
    return ["".join(one.itertext()) for one in ElementTree.parse(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_a_study_writes_the_whole_folder_from_its_own_results(studied):
    folder, rows = studied / "eval/paper", table(studied / "eval/predictions.csv")
    assert {file.name for file in folder.iterdir()} == {*TEXTS, *(f"{f}.{e}" for f in FIGURES for e in ("svg", "pdf"))}
    scores, positive = pd.read_csv(folder / "table_scores.csv"), rows["label"] == "mutant"
    auc = roc_auc_score(positive, rows["p_mutant"].astype(float))
    assert scores["AUC (95% CI)"][0].startswith(f"{auc:.3f} (")
    counts = scores.loc[0, ["True negatives", "False positives", "False negatives", "True positives"]]
    assert counts.tolist() == confusion_matrix(positive, rows["prediction"] == "mutant").ravel().tolist()
    assert float(scores["AUC difference (first row minus this)"][1]) == pytest.approx(
        metrics(studied)["versus"]["baseline"]["difference"], abs=5e-4
    )
    assert any(line.startswith(f"Model: AUC {auc:.2f}") for line in words_in(folder / "roc.svg"))
    cohort = pd.read_csv(folder / "table_cohort.csv", index_col=0)
    for (fold, label), own in rows.groupby(["fold", "label"]):
        assert int(cohort.loc["Lesions", f"Fold {fold}, class {label}"]) == len(own)
    for name in FIGURES:
        pdf = (folder / f"{name}.pdf").read_bytes()
        assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"/Subtype /Image" not in pdf
        assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) == pytest.approx(85 / 25.4 * 72)
    secrets = [*rows["case_id"], *rows["patient_id"], str(studied.parent)]
    assert not [one for file in folder.iterdir() for one in secrets if one.encode() in file.read_bytes()]


def test_the_methods_and_the_checklist_follow_the_run(studied):
    text, checklist = ((studied / "eval/paper" / name).read_text() for name in TEXTS[2:])
    parameters = metrics(studied)["parameters"]
    for said in ("3-fold", "6 epochs", "voxels of 4 mm", "VariViT", "random weights", f"{parameters:,} fitted"):
        assert said in text
    assert "Robustness was tested" in text and "ridge" not in text and "class weights cause" in text
    body, references = text.split("## References")
    assert set(re.findall(r"\[(\d+)\]", body)) == set(re.findall(r"^(\d+)\. ", references, re.M))
    assert re.findall(r"^\| (\d+) \|", checklist, re.M) == [str(number) for number in range(1, 45)]
    assert re.search(r"^\| 30 \|.*\| This run \|", checklist, re.M) and re.search(
        r"^\| 33 .*\| You \|", checklist, re.M
    )
    for section in re.findall(r"methods\.md, ([A-Z][a-z ]+?)(?:[.,]| and [A-Z])", checklist):
        assert f"## {section}\n" in text


def test_an_edited_paper_is_kept_and_seen_patients_give_no_scores(studied, tmp_path):
    shutil.copytree(studied / "eval", tmp_path / "eval")
    (tmp_path / "eval/paper/methods.md").write_text("My own words")
    run(IDH, "evaluation", tmp_path, manifest=studied / "cases.csv", model_dir=studied / "models", report=True)
    assert [file.read_text() for file in tmp_path.glob("eval/earlier/*/paper/methods.md")] == ["My own words"]
    assert {file.stem for file in (tmp_path / "eval/paper").iterdir()} == {
        "methods",
        "checklist",
        "flow",
        "table_cohort",
    }
    assert "No lesion was left to test it on" in (tmp_path / "eval/paper/methods.md").read_text()


def test_the_flow_adds_up_and_names_nobody():
    reasons = {
        "no mask (--keep_unmarked true keeps them)": 5,
        "twin of Smith0003": 1,
        "see /data/x": 1,
        "gone-77 left": 1,
    }
    reasons |= {f"no sequence {letter}": 2 for letter in "abcdefghi"}
    excluded = {"a": "unlabelled", "b": "/home/Jones/t1.nii.gz is cut short", "c": "t2 (Jones.nii) is blank"}
    at_import = {"reasons": reasons, "excluded": [{"case_id": "gone-77"}]}
    study = made_up_study(made_up_cases(), excluded=excluded, **{"import": at_import})
    stages = flow.stages(study)
    sizes = [int(stage.box.lines[0].split()[0]) for stage in stages]
    assert sizes == [69, 43, 40, 40]
    for stage, before, after in zip(stages[:2], sizes, sizes[1:], strict=False):
        (box,) = stage.branches
        assert sum(int(line.split()[-1]) for line in box.lines) == int(box.title.split()[-1]) == before - after
    assert not re.search("Smith|Jones|gone|/data|--keep", repr(stages) + methods(sections(study)))


def test_columns_that_tell_patients_apart_are_withheld():
    cases = made_up_cases(
        41,
        surname=lambda n: f"Jones{n // 2}",
        record=lambda n: 7301000 + n,
        HospitalNo=lambda n: 700 + n,
        scanner=lambda n: ("/mnt/Jones/a", "as Smith0001", "Skyra")[n % 3],
        age=lambda n: 20 + n,
    )
    study = made_up_study([replace(case, domain=case.patient_id) for case in cases])
    cohort = cohort_table(study)
    everything = cohort.to_csv() + score_table(study).to_csv() + methods(sections(study))
    assert not re.search(r"Jones|Smith|7301|7\.30|\b720\b(?<!\.720)", everything) and "Skyra" in everything
    rows = cohort.set_index("Characteristic")["All"]
    assert rows["age, median (quartiles)"] == "40 (30 to 50)"
    assert rows["surname: values of fewer than 3 patients each, n (% of lesions)"] == "41 (100%)"


def test_odd_names_stay_text_and_hide_nothing(tmp_path, monkeypatch):
    def checked(figure, folder, name, save=figures.save):
        save(figure, folder, name)
        renderer = FigureCanvasAgg(figure).get_renderer()
        parts = figure.legends + figure.axes if figure.legends else figure.axes[0].texts
        boxes = [part.get_tightbbox(renderer) for part in parts]
        assert all(figure.bbox.padded(0.5).contains(*corner) for box in boxes for corner in box.corners())
        assert not any(box.overlaps(other) for n, box in enumerate(boxes) for other in boxes[:n])

    for module in (figures, flow):
        monkeypatch.setattr(module, "save", checked)
    write_paper(tmp_path, made_up_study(made_up_cases(30, ODD, **{"@site": lambda n: f"+{'ab'[n % 2]}"})))
    assert f"{ODD[0]}: 10" in words_in(tmp_path / "paper/flow.svg")
    assert any(ODD[2] in line for line in words_in(tmp_path / "paper/roc.svg"))
    text = (tmp_path / "paper/methods.md").read_text()
    assert r"=SUM(A1) \$x\$ \<b\>\&\*y\*" in text and r"\|\[a\](b)" in text and r"\_a very" in text
    for name in TEXTS[:2]:
        cells = [cell for row in csv.reader((tmp_path / "paper" / name).read_text().splitlines()) for cell in row]
        assert not [cell for cell in cells if re.match(r"[=+@]|-(?![\d.]+$)", cell)]


def test_the_methods_count_what_was_done_and_guess_nothing():
    cases = [replace(c, mask_origin="model" if n < 7 else "given") for n, c in enumerate(made_up_cases())]

    def facts(n):
        moved = {"movements": {"t1": []}, "shift_mm": 2.0 * n} if n < 5 else {}
        return {"skull": False, "changes": ["the skull was removed"] if n < 9 else []} | moved

    text = methods(sections(made_up_study(cases, facts=facts)))
    for said in ("For 5 of 40 lesions", "4.0 mm", "For 9 lesions, the skull was removed", "drew 7 of the masks"):
        assert said in text
    assert "does not record what its weights started from" in text and "random weights" not in text


@pytest.mark.parametrize(
    ("changes", "said", "unsaid"),
    [
        ({"components": {"initial_weights": {"from": "hf:timm/vit", "sha256": "ab"}}}, "(timm/vit;", "random weights"),
        ({"components": {"loss": {"_target_": "mine.Focal"}}}, "you replaced loss", "cross-entropy"),
        ({"components": {"augmentation": {"_target_": "mine.Warp"}}}, "your own augmentation", "zoom"),
        ({"settings": {}, "components": {"warmup": "$1 / 4"}}, "[Author: give `batch_size`]", "cosine."),
        ({"learner": "means"}, "your own learner, means", "epoch"),
        (
            {
                "learner": "features",
                "network": {"_name_": "features", "measurements": 9, "encoder": {"depth": 2, "width": 8}, "levels": []},
                "settings": {"encoder": "Jones/weights", "operating_point": "prior"},
            },
            "[Author: name and cite it",
            "Jones",
        ),
    ],
)
def test_the_methods_follow_the_record(changes, said, unsaid):
    text = methods(sections(made_up_study(made_up_cases(12), changes)))
    assert said in text and unsaid not in text


def test_the_band_is_that_of_a_plain_bootstrap_over_patients():
    rng = np.random.default_rng(0)
    positive = np.arange(400) % 2 == 0
    values, rates = (rng.normal(size=400) + positive).round(1), FALSE_RATES[10:91:20]
    draws = rng.integers(400, size=(300, 400))
    curves = [np.interp(rates, *roc_curve(positive[draw], values[draw])[:2]) for draw in draws]
    owners = patient_numbers(np.arange(400).astype(str))
    # Three copies of each lesion tell no more than one.
    band = roc_band(np.tile(positive, 3), np.tile(values, 3), np.tile(owners, 3))
    assert band[:, 10:91:20] == pytest.approx(np.percentile(curves, [2.5, 97.5], axis=0), abs=0.025)
