"""The way in from `python -m monai.bundle run`, and from Python."""

import inspect
import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow

from lesionkit.errors import UserError, plain_exit
from lesionkit.files import read_json
from lesionkit.training import distributed
from lesionkit.training.devices import device_name
from lesionkit.workflows.config import Config
from lesionkit.workflows.settings import checked

logger = logging.getLogger(__name__)

TRAIN, INFERENCE = "train.json", "inference.json"


def load_config(bundle_root: Path, base: str, overlays: Sequence[Path] = (), **settings: Any) -> Config:
    """A bundle's config as the runner would have it."""
    if not (bundle_root / "configs" / base).is_file():
        raise UserError(f"{bundle_root} is not a bundle: it has no configs/{base}.")
    if str(bundle_root) not in sys.path:
        sys.path.insert(1, str(bundle_root))
    raw = ConfigParser.load_config_files([bundle_root / "configs" / base, *overlays])
    return _checked_config({**raw, **settings}, bundle_root, base)


def _checked_config(raw: Mapping[str, Any], bundle_root: Path, base: str) -> Config:
    defaults = read_json(bundle_root / "configs" / base)
    if raw["bundle_root"] == defaults["bundle_root"]:
        # Two copies of a bundle in one process share their module names, so the config's own place decides.
        raw = {**raw, "bundle_root": bundle_root}
    training = read_json(bundle_root / "configs" / TRAIN) if base == INFERENCE else {}
    return Config(checked(raw, defaults, training), defaults)


def _calling_workflow() -> ConfigWorkflow:
    """MONAI hands a component no view of the whole config, which we need to check overrides and to build each fold."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), ConfigWorkflow):
        frame = frame.f_back
    if not frame:
        raise UserError("Start a run id with `python -m monai.bundle run`, `monai.bundle.run` or a ConfigWorkflow.")
    return frame.f_locals["self"]


def run_id(base: str) -> Callable[[Callable[[Config], None]], Callable[..., None]]:
    """Make a function of a `Config` a run id of the file `base`. From Python, it can still be called with one."""

    def decorate(workflow: Callable[[Config], None]) -> Callable[..., None]:
        @wraps(workflow)
        def run(config: Config | None = None) -> None:
            if config:
                return workflow(config)
            with plain_exit():
                caller = _calling_workflow()
                config = _checked_config(caller.parser.get(), caller.config_root_path.absolute().parent, base)
                logger.info("Device: %s", device_name(config["device"]))
                with distributed.process_group(config["device"]):
                    return workflow(config)

        return run

    return decorate
