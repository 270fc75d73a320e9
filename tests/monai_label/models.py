"""Models that both apps must serve, each with cases and the probabilities that they must get."""

import json
import shutil

from lesionkit.shipping.pack import pack_bundle

from tests.helpers import IDH, SMALL, STORED, edited, probabilities, run, table

OWN_QUESTION = {"sequences": ["flair", "t1c"], "optional_sequences": ["t1c"], "covariates": ["age", "sex"]}


def packed_bundle(once, trained, name):
    models = trained(name) / "models"
    return once(f"packed for the apps {name}", lambda folder: pack_bundle(name, folder, models)) / name


def with_own_question(once):
    """A pack of `OWN_QUESTION`, and three cases: a whole one, one without t1c and sex, and one with a blank age."""

    def clinical(rows):
        rows = rows.assign(age=[str(30 + 2 * n) for n in rows.index])
        rows["sex"] = ["Male" if n % 3 else "Female" for n in rows.index]
        rows.loc[1, ["t1c", "sex"]] = rows.loc[2, "age"] = ""
        return rows

    def make(folder):
        manifest = edited(SMALL["manifest"], folder / "cases.csv", clinical)
        run(IDH, "training", folder, **SMALL | OWN_QUESTION | {"manifest": manifest})
        pack_bundle(IDH, folder, folder / "models")
        run(IDH, "inference", folder, manifest=manifest, output_dir=folder / "runner/eval")

    folder = once("own question for the apps", make)
    cases = table(folder / "cases.csv").fillna("").to_dict("records")[:3]
    return folder / IDH, [(case, _by_class(probabilities(folder / "runner").loc[case["case_id"]])) for case in cases]


def packed_by_0_1_1(bundle, folder):
    """The pack, whose scripts fail if they are imported, with a case and its stored probabilities."""
    shutil.unpack_archive(STORED / "bundles.zip", folder)
    shutil.copytree(STORED / bundle / "models", folder / bundle / "models")
    for script in (folder / bundle / "scripts").iterdir():
        script.write_text("raise ImportError('A script of 0.1.1')")
    manifest = STORED / json.loads((STORED / "commands.json").read_text())[bundle]["manifest"]
    case = table(edited(manifest, folder / "cases.csv")).iloc[0].to_dict()
    return folder / bundle, case, _by_class(table(STORED / bundle / "expected.csv").filter(regex="^p_").iloc[0])


def _by_class(row):
    return {name.removeprefix("p_"): value for name, value in row.items()}
