"""The `lesionkit` command.

Each command imports what it needs, so that `--help` does not wait for torch.
"""

import inspect
import logging
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, suppress
from pathlib import Path

import fire
import lesionkit
from lesionkit.errors import UserError, choice, plain_exit
from lesionkit.spec.lists import words
from lesionkit.workflows.run_command import HELP, run_command


def _whole_number(name: str, text: str | int, least: int) -> int:
    if not str(text).isdecimal() or int(text) < least:
        raise UserError(f"--{name} must be a whole number from {least}, not {text!r}.")
    return int(text)


def _yes(name: str, text: str) -> bool:
    return choice(f"--{name}", text.lower(), ["true", "false"]) == "true"


def _tables(text: str) -> list[Path]:
    from lesionkit.cohort.tables import table_file

    whole = Path(text) if "," in text else table_file(Path(text))
    return [Path(text)] if whole.is_file() else [Path(word) for word in words(text)]


def phantom(bundle: str, folder: str, *, cases: int = 60, seed: int = 0, classes: str = "") -> None:
    """Write a generated cohort for BUNDLE, with its manifest.csv, into the new FOLDER."""
    from lesionkit.phantoms.cohort import write_phantoms

    counts = _whole_number("cases", cases, 1), _whole_number("seed", seed, 0)
    print(write_phantoms(bundle, Path(folder), *counts, words(classes)))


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

    summary = build_manifest(
        cohort,
        Path(folder),
        _tables(labels),
        task,
        output=Path(output) if output else None,
        masks=Path(masks) if masks else None,
        time_points=time_points,
        overwrite=_yes("overwrite", overwrite),
        columns=columns,
        classes=words(classes),
        sequences=words(sequences),
        optional_sequences=words(optional_sequences),
        series=_tables(series),
        keep_unmarked=_yes("keep_unmarked", keep_unmarked),
    )
    print(summary)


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


def compare(*runs_and_tables: str, output_dir: str = "", scores: str = "", higher: str = "", columns: str = "") -> None:
    """Compare runs with each other, or with a table of a reader's or another tool's scores, on their shared cases.

    Give a run's output_dir first: it is the reference. A table (CSV, TSV or xlsx) has case_id, and a column that
    names its class, such as p_mutant. If it names none, --scores gives the column, or several as in "[ann,bo]", and
    --higher gives the class that a higher score means. --columns "{case_id:MRN}" gives another header for the ids.
    --output_dir also gets the tables, a page and the figures.
    """
    from lesionkit.cohort.columns import parse_columns
    from lesionkit.evaluation.outside_table import Reading
    from lesionkit.workflows import compare as comparison

    headers = {choice("A name in --columns", name, ["case_id"]): own for name, own in parse_columns(columns).items()}
    reading = Reading(headers.get("case_id", ""), words(scores), higher)
    print(comparison.compare(list(map(Path, runs_and_tables)), Path(output_dir) if output_dir else None, reading))


def paper(bundle: str, folder: str, *, overlays: str = "", only: str = "", **settings: str) -> None:
    """Run the comparisons of BUNDLE's paper in FOLDER, and print its tables. The same command resumes.

    Give --manifest, and any other setting of the bundle. --overlays go on every run. --only picks comparisons.
    """
    from lesionkit.workflows.papers import run_paper

    print(run_paper(bundle, Path(folder), words(overlays), words(only), settings))


def run(*arguments: str) -> None:
    """Check, train, predict or score with a bundle. Its own --help lists the run ids, overlays and settings."""
    run_command(arguments)


COMMANDS: dict[str, Callable[..., None]] = {
    command.__name__: command for command in (run, demo, phantom, manifest, pack, verify, compare, paper)
}


def _require_known_options(command: Callable[..., None], arguments: Sequence[str]) -> None:
    """Fire would complain only after the command had done its work without them."""
    parameters = inspect.signature(command).parameters.values()
    if not any(one.kind is one.VAR_KEYWORD for one in parameters):
        known = [f"--{one.name}" for one in parameters if one.kind is not one.VAR_POSITIONAL]
        for option in (one for one in arguments if one.startswith("--") and one != "--"):
            choice("An option", "--" + option[2:].partition("=")[0].replace("-", "_"), known)


def _fire(arguments: Sequence[str]) -> None:
    # Left to itself, fire would turn a folder called 1e3 into a number. It stores our wish on each command, and its
    # help would list that as a subcommand, were the name not a private one.
    fire.decorators.FIRE_METADATA = "__fire_metadata__"
    as_text = fire.decorators.SetParseFn(str)
    fire.Fire({name: as_text(command) for name, command in COMMANDS.items()}, list(arguments), "lesionkit")


def main(arguments: Sequence[str] | None = None) -> None:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    logging.basicConfig(level=logging.INFO, format="%(message)s", stream=sys.stdout)
    logging.getLogger("matplotlib").setLevel(logging.WARNING)
    with plain_exit("Give the same command again, and it resumes." if name == "paper" else ""):
        if name == "--version":
            print(f"lesionkit {lesionkit.__version__}")
        elif name in (*HELP, "--") or (choice("The command", name, COMMANDS) != "run" and HELP.intersection(rest)):
            with redirect_stderr(sys.stdout), suppress(fire.core.FireExit):
                _fire([*COMMANDS.keys() & {name}, "--", "--help"])
        elif name == "run":  # Its settings are the bundle's, which fire cannot list.
            run(*rest)
        else:
            _require_known_options(COMMANDS[name], rest)
            _fire([name, *rest])
