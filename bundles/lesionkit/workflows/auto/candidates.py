"""The configs of what `auto` may fit, each made from the user's own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lesionkit.bundle_folders import STAGE1, find_bundle
from lesionkit.files import read_json
from lesionkit.workflows.assembly import Assembly
from lesionkit.workflows.config import Config
from lesionkit.workflows.entry import TRAIN, load_config
from lesionkit.workflows.job import TrainingJob
from lesionkit.workflows.overrides import is_plain
from monai.bundle import ConfigParser

CANDIDATES = "candidates"


@dataclass(frozen=True)
class NetworkSize:
    tiny: bool = False
    epochs: Mapping[str, int] = field(default_factory=dict)
    """By stage. One that is not here has its config's."""


def _overlay(bundle_root: str | Path, name: str) -> dict[str, Any]:
    return ConfigParser.load_config_file(Path(bundle_root) / "configs" / "variants" / f"{name}.yaml")


def features_job(config: Config) -> TrainingJob:
    own = _overlay(config["bundle_root"], "features") | {"initial_model": ""}
    return Assembly(config.changed(**own)).training_job("fold")


def network_folder(config: Config) -> Path:
    return Path(config["model_dir"]) / CANDIDATES / "network"


def network_stages(config: Config, size: NetworkSize) -> dict[str, Config]:
    """The network's config, after that of a stage 1 if it needs one and was given none. The user's settings stand."""
    given = {name: value for name, value in config.raw.items() if config.is_changed(name)}

    def settings(bundle_root: str | Path, stage: str, own: Mapping[str, Any]) -> dict[str, Any]:
        places = {name: Path(config[name]) / CANDIDATES / stage for name in ("model_dir", "output_dir")}
        epochs = {"epochs": size.epochs[stage]} if stage in size.epochs else {}
        return (_overlay(bundle_root, "tiny") if size.tiny else {}) | dict(own) | places | epochs | {"report": False}

    network = settings(config["bundle_root"], "network", given)
    if not config.raw.get("uses_stage1") or config["initial_model"] or "stage1_dir" in given:
        return {"network": config.changed(**network)}
    root = find_bundle(STAGE1)
    known = read_json(root / "configs" / TRAIN).keys() - {"bundle_root"}
    shared = {k: v for k, v in given.items() if k in known and (is_plain(v) or k in ("columns", "fixed_ranges"))}
    shared |= {"manifest": Assembly(config).settings.manifest, "classes": config["classes"]}
    first = settings(root, "stage1", shared)
    return {
        "stage1": load_config(root, TRAIN, **first),
        "network": config.changed(**network, stage1_dir=first["model_dir"]),
    }
