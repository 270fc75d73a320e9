"""Label's training task: the bundle's own `training` run id, each run in a folder of its own."""

import json
import re
import subprocess
import sys
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from lesionkit.bundle_folders import STAGE1
from lesionkit.errors import UserError, choice
from lesionkit.files import read_json, write_json
from lesionkit.spec.covariates import Covariate
from lesionkit.spec.declaration import Declaration
from lesionkit.workflows.overrides import PATHS, checked, is_plain
from lesionkit.workflows.results import METRICS
from monailabel.interfaces.tasks.train import TrainTask

from tools.monai_label.datastore import CaseDatastore
from tools.monai_label.manifest import write_manifest
from tools.monai_label.served_bundle import OWN_MODEL, ServedBundle

SCRATCH = "scratch"

_ADDED_BY_LABEL = ("model", "gpus", "local_rank", "bundle_path", "client_id")
_FIXED = (*PATHS, "overwrite", "bundle_name", "sequences")
_OF_THE_CROP = ("sequences", "optional_sequences", "fixed_ranges")
_SHOWN = ("epochs", "batch_size", "learning_rate", "folds")
_HEADLINE = ("auc", "f1", "mcc", "accuracy", "mse", "codes_used", "perplexity")


class Train(TrainTask):
    def __init__(self, bundle: ServedBundle, stage1: ServedBundle | None) -> None:
        super().__init__(bundle.description)
        self.bundle = bundle
        self.stage1 = stage1 if "stage1_dir" in bundle.train_config else None

    def config(self) -> dict[str, Any]:
        options = {"name": "", "start_from": [SCRATCH, *self.bundle.runs()]}
        if self.stage1 and self.stage1.runs():  # Slicer fails on an empty menu.
            options["stage1_run"] = list(self.stage1.runs())
        return options | {name: self.bundle.train_config[name] for name in _SHOWN}

    def stats(self) -> dict[str, Any]:
        """The test split's scores, for each finished run."""
        return {name: self._scores(name) for name in self.bundle.runs() if name != OWN_MODEL}

    def __call__(self, request: Mapping[str, Any], datastore: CaseDatastore) -> dict[str, Any]:
        chosen, sources = self._settings(request), self._sources(request)
        settings = self.bundle.train_overlay | self.bundle.device_setting | self._inherited(request) | chosen | sources
        folder, config = self._run_folder(request.get("name")), self.bundle.train_config | settings
        manifest = write_manifest(datastore, self.bundle.name, _declaration(config), config["groups"], folder)
        places = {"manifest": manifest, "model_dir": folder / "models", "output_dir": folder / "eval"}
        write_json(folder / "settings.json", settings | {name: str(path) for name, path in places.items()})
        _run_training([self.bundle.train_file, folder / "settings.json"])
        return {"run": folder.name, "scores": self._scores(folder.name)}

    def _settings(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Plain values only, as MONAI would run an expression, and no paths, as a run must stay in its folder."""
        config, options = self.bundle.train_config, ("name", "start_from", "stage1_run")
        valid = [name for name in config if (is_plain(config[name]) or name == "fixed_ranges") and name not in _FIXED]
        settings = {name: value for name, value in request.items() if name not in (*_ADDED_BY_LABEL, *options)}
        for name, value in settings.items():
            choice("A training option", name, [*options, *valid, "device"])
            text = json.dumps(value) if name == "fixed_ranges" and isinstance(value, dict) else value
            if is_plain(text) and name != "device":
                settings[name] = checked({name: text}, config, {})[name]
            # A list that is given as text shows its items only once it is read.
            if not is_plain(text) or not (name == "fixed_ranges" or is_plain(settings[name])):
                raise UserError(f"{name} must be a plain value, not {value!r}.")
        return settings

    def _inherited(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """A new model takes and gives what the one that it starts from does, or else the served one."""
        start = request.get("start_from") or SCRATCH
        own = _as_settings(self.bundle, None if start == SCRATCH else start) if self.bundle.runs() else {}
        if start == SCRATCH and self.stage1 and self.stage1.runs():
            theirs = _as_settings(self.stage1, request.get("stage1_run"))
            return own | {name: theirs[name] for name in _OF_THE_CROP}
        return own

    def _sources(self, request: Mapping[str, Any]) -> dict[str, str]:
        if (start := request.get("start_from") or SCRATCH) != SCRATCH:
            return {"initial_model": str(self.bundle.model_dir(start))}
        if self.stage1 and self.stage1.runs():
            return {"stage1_dir": str(self.stage1.model_dir(request.get("stage1_run")))}
        if request.get("stage1_run"):
            raise UserError(f"stage1_run is for stage 2, on a server that also has a trained {STAGE1}.")
        return {}

    def _run_folder(self, name: object) -> Path:
        """A new folder, or that of a stopped run, which then resumes."""
        if not name:
            return next(folder for n in count(1) if not (folder := self.bundle.runs_dir / f"run_{n}").exists())
        if not re.fullmatch(r"\w[\w-]{0,63}", str(name)) or name in (OWN_MODEL, SCRATCH):
            raise UserError(f"A run's name takes letters, digits, _ and -, and is not {OWN_MODEL} or {SCRATCH}.")
        if str(name) in self.bundle.runs():
            raise UserError(f"The run {name} already holds a finished model. Choose another name.")
        return self.bundle.runs_dir / str(name)

    def _scores(self, run: str) -> dict[str, Any]:
        path = self.bundle.runs_dir / run / "eval" / METRICS
        metrics = read_json(path) if path.is_file() else {}  # With fold "all", nothing is tested.
        return {name: metrics[name] for name in _HEADLINE if name in metrics}


def _as_settings(bundle: ServedBundle, run: object) -> dict[str, Any]:
    takes = bundle.model(run).declaration
    of_classifier = {"classes": takes.classes, "covariates": takes.covariate_names} if takes.classes else {}
    return {name: getattr(takes, name) for name in _OF_THE_CROP} | of_classifier


def _declaration(config: Mapping[str, Any]) -> Declaration:
    """Stage 1 reads neither classes nor covariates."""
    classes = () if config["bundle_name"] == STAGE1 else tuple(config["classes"])
    covariates = tuple(map(Covariate, config["covariates"] if classes else ()))
    sequences, optional = tuple(config["sequences"]), tuple(config["optional_sequences"])
    return Declaration(sequences, classes, optional, config["fixed_ranges"], covariates)


def _run_training(configs: list[Path]) -> None:
    """As a child of this process, so that Label's stop reaches it."""
    command = [sys.executable, "-um", "monai.bundle", "run", "training", "--config_file", str(list(map(str, configs)))]
    lines = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        for line in process.stdout or ():
            lines.append(line)
            print(line, end="", flush=True)  # Label shows this to the client, and logs it.
    if process.returncode:
        _, plain, message = "".join(lines).rpartition("\nError: ")
        raise UserError(message.strip() if plain else f"Training failed:\n{''.join(lines[-10:])}")
