"""The `lesionkit` command: everything that is not a run id of a bundle.

Each command imports what it needs, so that `--help` does not wait for torch.
"""

import logging
import sys
from pathlib import Path

import fire
from fire.decorators import SetParseFn
from lesionkit.errors import UserError, choice, plain_exit


def _whole_number(name: str, text: str | int, least: int) -> int:
    if not str(text).isdecimal() or int(text) < least:
        raise UserError(f"--{name} must be a whole number from {least}, not {text!r}.")
    return int(text)


def _yes(name: str, text: str) -> bool:
    return choice(f"--{name}", text.lower(), ["true", "false"]) == "true"


def _words(text: str) -> list[str]:
    return [word.strip(" '\"") for word in text.strip("[]()").split(",") if word.strip()]


def _tables(text: str) -> list[Path]:
    from lesionkit.cohort.tables import table_file

    whole = Path(text) if "," in text else table_file(Path(text))
    return [Path(text)] if whole.is_file() else [Path(word) for word in _words(text)]


def phantom(bundle: str, folder: str, *, cases: int = 60, seed: int = 0, classes: str = "") -> None:
    """Write a generated cohort for BUNDLE, with its manifest.csv, into the new FOLDER."""
    from lesionkit.phantoms.cohort import write_phantoms

    counts = _whole_number("cases", cases, 1), _whole_number("seed", seed, 0)
    print(write_phantoms(bundle, Path(folder), *counts, _words(classes)))


def demo(folder: str = "") -> None:
    """Train and apply all four bundles on phantoms, in the new FOLDER."""
    from lesionkit.demo import run_demo

    run_demo(Path(folder) if folder else None)


def manifest(
    cohort: str,
    folder: str,
    *,
    labels: str = "",
    columns: str = "",
    task: str = "",
    classes: str = "",
    sequences: str = "",
    optional_sequences: str = "",
    output: str = "",
    masks: str = "",
    time_points: str = "",
    series: str = "",
    keep_unmarked: str = "false",
    overwrite: str = "false",
) -> None:
    """Write FOLDER/manifest.csv, or --output, for a cohort as it is distributed.

    COHORT is a public one, such as brats, ucsf-pdgm, upenn-gbm, egd, lumiere, prostatex or pi-cai, folder for
    one subfolder a case, or dicom for a PACS export in any layout.
    --labels is a table, or several with commas between. --task is idh, subtypes, tumor_type, risk or significance.
    --columns gives your headers, as in "{patient_id:MRN,label:grade}". --masks is a folder of masks that lie apart.
    --classes are your own, as in "[G2,G3]". --sequences are those to look for, as in "[t2,adc,dwi]". A case is kept
    without those in --optional_sequences. --time_points is first or all.
    For dicom, --series is a table that chooses series, and --keep_unmarked true keeps studies with no mask or point.
    """
    from lesionkit.importers.build import build_manifest

    places = Path(output) if output else None, Path(masks) if masks else None
    replace, lists = _yes("overwrite", overwrite), (_words(classes), _words(sequences), _words(optional_sequences))
    options = time_points, replace, columns, *lists, _tables(series), _yes("keep_unmarked", keep_unmarked)
    print(build_manifest(cohort, Path(folder), _tables(labels), task, *places, *options))


def pack(
    bundle: str,
    folder: str,
    *,
    model_dir: str = "",
    members: str = "auto",
    flip_averaging: str = "false",
    onnx: str = "false",
    url: str = "",
) -> None:
    """Write FOLDER/BUNDLE and its zip: BUNDLE with the library and the weights of --model_dir, ready to publish.

    --members is single or folds, if --model_dir has both. --url is the folder on the web where the weights will be.
    """
    from lesionkit.shipping.pack import pack_bundle

    flips, with_onnx = _yes("flip_averaging", flip_averaging), _yes("onnx", onnx)
    print(pack_bundle(bundle, Path(folder), Path(model_dir) if model_dir else None, members, flips, with_onnx, url))


def verify(bundle_dir: str, *, schema: str = "") -> None:
    """Run the Model Zoo's checks on a packed bundle. --schema is a copy of the metadata schema, to work offline."""
    from lesionkit.shipping.verify import verify_bundle

    verify_bundle(Path(bundle_dir), Path(schema) if schema else None)


def compare(*run_dirs: str, output_dir: str = "") -> None:
    """Show the results in RUN_DIRS side by side. The first is the reference. --output_dir also gets them as files."""
    from lesionkit.report import comparison

    print(comparison.compare([Path(folder) for folder in run_dirs], Path(output_dir) if output_dir else None))


def paper(bundle: str, folder: str, *, overlays: str = "", only: str = "", **settings: str) -> None:
    """Run the comparisons of BUNDLE's paper in FOLDER, and print its tables. The same command resumes.

    Give --manifest, and any other setting of the bundle. --overlays go on every run. --only picks comparisons.
    """
    from lesionkit.workflows.papers import run_paper

    manifest = settings.get("manifest", "")
    pooled = {"manifest": _words(manifest)} if manifest.startswith("[") else {}
    print(run_paper(bundle, Path(folder), _words(overlays), _words(only), {**settings, **pooled}))


COMMANDS = (demo, phantom, manifest, pack, verify, compare, paper)


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s", stream=sys.stdout)
    with plain_exit("Give the same command again, and it resumes." if sys.argv[1:2] == ["paper"] else ""):
        # Left to itself, fire would turn a folder called 1e3 into a number.
        fire.Fire({command.__name__: SetParseFn(str)(command) for command in COMMANDS}, name="lesionkit")
