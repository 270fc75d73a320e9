"""The one way in, from `lesionkit run`, from MONAI's runner and workflows, and from Python.

It reads the config and sets the device. Below `assembly.py`, there are typed values only.
"""

import inspect
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

from lesionkit.bundle_folders import (
    INFERENCE,
    TRAIN,
    bundle_script,
    default_places,
    find_bundle,
    is_installed,
    make_importable,
    todays_bundle,
)
from lesionkit.compute import distributed
from lesionkit.compute.devices import borrowing, device_name
from lesionkit.errors import UserError, plain_exit
from lesionkit.files import read_json
from lesionkit.findings import collecting
from lesionkit.imaging.cache_folder import within_limit
from lesionkit.process import tune_if_ours
from lesionkit.spec.migration import with_todays_paths
from lesionkit.workflows.assembly import Assembly
from lesionkit.workflows.config import Config
from lesionkit.workflows.merging import merged
from lesionkit.workflows.next_step import next_step
from lesionkit.workflows.overrides import checked
from monai.bundle import ConfigWorkflow

logger = logging.getLogger(__name__)

_RESUMES = "Give the same command again, and it resumes from the last saved epoch."

AnyJob = TypeVar("AnyJob")


def _calling_workflow() -> ConfigWorkflow | None:
    """The workflow that is building a component now. MONAI gives a component no other way to it."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), ConfigWorkflow):
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None


def bundle_root(name: str) -> str:
    """The default of that setting. Two copies of a bundle may be in use, so the config's own place comes first."""
    workflow = _calling_workflow()
    return str(workflow.config_root_path.absolute().parent if workflow else find_bundle(name))


def assembly(name: str) -> Assembly | None:
    """The config's `assembly`, when MONAI builds an entry such as `train::trainer` itself.

    A bare parser, such as NVFlare's server has, gets none, but can then import the bundle's `scripts`.
    """
    if config := _calling_config():
        return Assembly(config)
    bundle_script(name)
    return None


def _calling_config() -> Config | None:
    if not (workflow := _calling_workflow()):
        return None
    raw = workflow.parser.get()
    return _checked_config(raw, workflow.config_root_path.absolute().parent, TRAIN if "train" in raw else INFERENCE)


def load_config(bundle_root: Path, base: str, overlays: Sequence[Path] = (), **settings: Any) -> Config:
    """A bundle's config as the runner would have it."""
    if not (bundle_root / "configs" / base).is_file():
        raise UserError(f"{bundle_root} is not a bundle: it has no configs/{base}.")
    root, own = todays_bundle(bundle_root) if base == INFERENCE else (bundle_root, {})
    return Assembly(_checked_config(merged([root / "configs" / base, *overlays], own | settings), root, base)).config


def _checked_config(raw: Mapping[str, Any], bundle_root: Path, base: str) -> Config:
    tune_if_ours()
    make_importable(bundle_root)
    defaults = read_json(bundle_root / "configs" / base)
    if raw["bundle_root"] == defaults["bundle_root"]:
        raw = {**raw, "bundle_root": bundle_root}
    if is_installed(Path(str(raw["bundle_root"]))):
        # The manifest follows dataset_dir. Changing the defaults too keeps these from counting as the user's choice.
        unset, places = raw.keys() - {"manifest"}, default_places(bundle_root)
        moved = {k: v for k, v in places.items() if k in unset and raw[k] == defaults.get(k)}
        raw, defaults = {**raw, **moved}, defaults | moved
    training = read_json(bundle_root / "configs" / TRAIN) if base == INFERENCE else {}
    return Config(checked(with_todays_paths(dict(raw)), defaults, training), defaults)


@contextmanager
def _running(config: Config) -> Iterator[None]:
    limit = config["cache_gb"] if "cache_gb" in config.raw else math.inf  # A pack of 0.2 has no such setting.
    with borrowing(config["device"]), within_limit(Path(config["cache_dir"]), limit):
        yield


def run_id(
    job: Callable[[Assembly], AnyJob], on_all_ranks: bool = False
) -> Callable[[Callable[[AnyJob], None]], Callable[..., None]]:
    """Make a function of a job a run id. From Python, it is called with a `Config`.

    Under torchrun, it runs on the first rank alone, unless `on_all_ranks`.
    """

    def decorate(workflow: Callable[[AnyJob], None]) -> Callable[..., None]:
        @wraps(workflow, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
        def run(config: Config | None = None) -> None:
            if config:
                with collecting(), _running(config):
                    return workflow(job(Assembly(config)))
            with plain_exit(_RESUMES if on_all_ranks else ""), collecting():
                if not (config := _calling_config()):
                    raise UserError(
                        "Start a run id with lesionkit run, with monai.bundle's run, or with a ConfigWorkflow."
                    )
                logger.info("Device: %s", device_name(device := config["device"]))
                with _running(config), distributed.process_group(device) if on_all_ranks else nullcontext():
                    if on_all_ranks or distributed.launched_first():
                        workflow(job(Assembly(config)))
            if distributed.launched_first() and (advice := next_step(workflow.__name__, config)):
                logger.info("%s", advice)
            return None

        return run

    return decorate
