"""`lesionkit run`: from names on a command line to the workflow that MONAI's runner would start."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fire.parser import DefaultParseValue
from lesionkit.bundle_folders import IDH, INFERENCE, TRAIN, bundle_folder, default_places, todays_bundle
from lesionkit.errors import UserError, choice
from lesionkit.spec.lists import is_bracketed, words
from lesionkit.workflows.catalogue import EVALUATE, VALIDATION, Catalogue
from lesionkit.workflows.run_help import bundle_help, general_help

logger = logging.getLogger(__name__)

HELP = {"--help", "-h"}


def run_command(arguments: Sequence[str]) -> None:
    names, typed = _split([one for one in arguments if one not in HELP])
    wants_help = not arguments or bool(HELP.intersection(arguments))
    if not names:
        if not wants_help:
            raise UserError("Name a bundle and a run id first. lesionkit run --help lists them.")
        first = None
        with suppress(UserError):  # A pack's library carries no bundle by name.
            first = Catalogue(bundle_folder(IDH))
        return print(general_help(first))
    root, own = todays_bundle(bundle_folder(names[0]))
    bundle = Catalogue(root)
    if wants_help:
        return print(bundle_help(bundle, choice("The run id", names[1], bundle.run_ids) if names[1:] else None))
    if not names[1:]:
        raise UserError(f"Give a run id after the bundle: {', '.join(bundle.run_ids)}. Add --help for what each does.")
    if spelt_out := typed.keys() & {"config_file", "run_id"}:
        raise UserError(f"lesionkit run takes no --{spelt_out.pop()}. Write BUNDLE RUN_ID, and then any overlays.")
    return _start(root, *_run_and_files(bundle, names[1], names[2:]), own, typed)


def _split(arguments: Sequence[str]) -> tuple[list[str], dict[str, str | bool]]:
    """The bare names, and the settings. One with no value is true."""
    names: list[str] = []
    typed: dict[str, str | bool] = {}
    waiting = ""
    for argument in arguments:
        if argument.startswith("--"):
            name, equals, value = argument[2:].partition("=")
            if not (name := name.replace("-", "_")):
                raise UserError("Write each setting's name right after the two dashes, as in --manifest.")
            typed[name], waiting = (value, "") if equals else (True, name)
        elif waiting:
            typed[waiting], waiting = argument, ""
        else:
            names.append(argument)
    return names, typed


def _run_and_files(bundle: Catalogue, run_id: str, typed: Sequence[str]) -> tuple[str, list[Path]]:
    if run_id in bundle.overlays and run_id not in (*bundle.run_ids, EVALUATE):
        raise UserError(f"{run_id} is an overlay, which comes after the run id, as in: cross_validation {run_id}")
    overlays = bundle.overlay_files(typed)
    if run_id == VALIDATION:
        return "run", [bundle.root / "configs" / TRAIN, *overlays, *bundle.overlay_files([EVALUATE])]
    if run_id not in bundle.run_ids and _defined_in(overlays, run_id):
        return run_id, [bundle.root / "configs" / TRAIN, *overlays]
    base = bundle.run_ids[choice("The run id", run_id, bundle.run_ids)]
    if base == INFERENCE and (stock := [file for file in overlays if file in bundle.overlays.values()]):
        logger.info("Not using %s: the model remembers how it was trained.", ", ".join(file.stem for file in stock))
        overlays = [file for file in overlays if file not in stock]
    return run_id, [bundle.root / "configs" / base, *overlays]


def _defined_in(overlays: Sequence[Path], run_id: str) -> bool:
    if not overlays:
        return False
    from lesionkit.workflows.merging import config_file

    return any(run_id in config_file(file) for file in overlays)


def _value(name: str, typed: str | bool) -> Any:
    """As MONAI's runner reads it, except that a path such as `1e3` or `run#2` stays as it was typed."""
    from lesionkit.workflows.overrides import PATHS

    if isinstance(typed, bool) or name in (*PATHS, "encoder", "columns", "classes"):
        return typed
    value = DefaultParseValue(typed)
    if not isinstance(value, str) or not ("#" in name or "::" in name):
        return value
    # A setting takes its default's type later on, but a component's argument has no such help.
    if is_bracketed(value) and "{" not in value:
        return [_value(name, word) for word in words(value)]
    return {"true": True, "false": False}.get(typed.lower(), value)


def _start(
    root: Path, run_id: str, files: Sequence[Path], own: Mapping[str, Any], typed: Mapping[str, str | bool]
) -> None:
    from lesionkit.workflows.merging import merged
    from monai.bundle import ConfigWorkflow

    settings = {name: str(value) if isinstance(value, Path) else value for name, value in own.items()}
    settings |= {name: _value(name, value) for name, value in typed.items()}
    tracking = settings.pop("tracking", None)
    if tracking and tracking != "mlflow" and not Path(str(tracking)).is_file():
        raise UserError(f"tracking must be mlflow, or a file of MONAI's tracking settings, not {tracking!r}.")
    raw = merged(files, settings)
    if tracking and raw["output_dir"] == merged(files[:1], {})["output_dir"]:
        settings["output_dir"] = str(default_places(root)["output_dir"])  # MONAI writes there before we have a say.
    # It would warn that overlays are not in the config's own folder. The bundle's logging.conf then sets its level.
    logging.getLogger("monai.bundle.workflows").setLevel(logging.ERROR)
    workflow = ConfigWorkflow([str(file) for file in files], run_id=run_id, tracking=tracking, **settings)
    for handler in logging.getLogger().handlers:
        handler.addFilter(_with_short_paths)
    workflow.initialize()
    workflow.run()
    workflow.finalize()


def _with_short_paths(record: logging.LogRecord) -> bool:
    """A path within the current folder is shown from there."""
    record.msg, record.args = record.getMessage().replace(f" {Path.cwd()}{os.sep}", " "), ()
    return True
