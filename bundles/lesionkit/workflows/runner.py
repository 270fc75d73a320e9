"""The way in from `python -m monai.bundle run`, and from Python."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import wraps
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from lesionkit.bundle_folders import calling_workflow, make_importable
from lesionkit.errors import UserError, plain_exit
from lesionkit.files import read_json
from lesionkit.findings import collecting
from lesionkit.memory import freeze_imports, reuse_freed_memory
from lesionkit.training import distributed
from lesionkit.training.devices import device_name, on_device
from lesionkit.workflows.config import Config
from lesionkit.workflows.settings import checked

logger = logging.getLogger(__name__)

TRAIN, INFERENCE = "train.json", "inference.json"
_RESUMES = "Give the same command again, and it resumes from the last saved epoch."


def load_config(bundle_root: Path, base: str, overlays: Sequence[Path] = (), **settings: Any) -> Config:
    """A bundle's config as the runner would have it."""
    if not (bundle_root / "configs" / base).is_file():
        raise UserError(f"{bundle_root} is not a bundle: it has no configs/{base}.")
    make_importable(bundle_root)
    raw = ConfigParser.load_config_files([bundle_root / "configs" / base, *overlays])
    return _checked_config({**raw, **settings}, bundle_root, base)


def _checked_config(raw: Mapping[str, Any], bundle_root: Path, base: str) -> Config:
    reuse_freed_memory()
    defaults = read_json(bundle_root / "configs" / base)
    if raw["bundle_root"] == defaults["bundle_root"]:
        raw = {**raw, "bundle_root": bundle_root}
    training = read_json(bundle_root / "configs" / TRAIN) if base == INFERENCE else {}
    return Config(checked(raw, defaults, training), defaults)


def run_id(base: str, on_all_ranks: bool = False) -> Callable[[Callable[[Config], None]], Callable[..., None]]:
    """Make a function of a `Config` a run id of the file `base`. From Python, it can still be called with one.

    Under torchrun, it runs on the first rank alone, unless `on_all_ranks`.
    """

    def decorate(workflow: Callable[[Config], None]) -> Callable[..., None]:
        @wraps(workflow)
        def run(config: Config | None = None) -> None:
            if config:
                with collecting(), on_device(config["device"]):
                    return workflow(config)
            with plain_exit(_RESUMES if on_all_ranks else ""), collecting():
                if not (caller := calling_workflow()):
                    raise UserError("Start a run id with monai.bundle's run, or with a ConfigWorkflow.")
                freeze_imports()
                config = _checked_config(caller.parser.get(), caller.config_root_path.absolute().parent, base)
                logger.info("Device: %s", device_name(device := config["device"]))
                with on_device(device), distributed.process_group(device) if on_all_ranks else nullcontext():
                    return workflow(config) if on_all_ranks or distributed.launched_first() else None

        return run

    return decorate
