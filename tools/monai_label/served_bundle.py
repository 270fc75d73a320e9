"""A bundle, with the model that it came with and those trained from Label."""

from functools import cache
from pathlib import Path
from typing import Any

from lesionkit.bundle_folders import STAGE1, STAGE2, shipped_bundle
from lesionkit.errors import UserError, choice
from lesionkit.files import read_json
from lesionkit.models import TrainedModel, holds_model
from lesionkit.shipping.description import summary, task_in_words
from lesionkit.shipping.predictor import Predictor
from lesionkit.spec.storage import RECORD
from lesionkit.workflows.entry import INFERENCE, TRAIN, load_config
from lesionkit.workflows.overrides import PATHS, is_plain
from lesionkit.workflows.run_state import RunState

OWN_MODEL = "bundle"


class ServedBundle:
    def __init__(self, folder: Path, runs_dir: Path, device: str | None) -> None:
        self.folder = folder
        own = read_json(folder / "configs" / TRAIN)
        self.name: str = own["bundle_name"]
        self.registers = self.name not in (STAGE1, STAGE2)
        """Whether its models put a case's sequences in line."""
        self.runs_dir = runs_dir / self.name
        self.device_setting = {"device": device} if device else {}
        # A finished run never changes, so each is loaded once.
        self._load = cache(lambda model_dir: Predictor(folder, model_dir=model_dir, **self.device_setting))
        self._find = cache(lambda model_dir: load_config(folder, INFERENCE, model_dir=model_dir)["model"])

        # The configs and scripts in a pack of 0.1 are for its own library, so today's bundle trains in its place.
        self.train_file = (folder if "assembly" in own else shipped_bundle(self.name)) / "configs" / TRAIN
        defaults = read_json(self.train_file)
        self.train_overlay = {} if "assembly" in own else self._carried_over(own, defaults)
        self.train_config: dict[str, Any] = defaults | self.train_overlay

    def _carried_over(self, old: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
        names = [name for name in defaults if name in old and name not in PATHS and is_plain(defaults[name])]
        components = self.model().record.components if OWN_MODEL in self.runs() else {}
        return {**{name: old[name] for name in names}, **components}

    @property
    def description(self) -> str:
        metadata = read_json(self.folder / "configs" / "metadata.json")
        return summary(self.model(), task_in_words(self.model(), metadata)) if self.runs() else metadata["description"]

    def sequences(self, run: object = None) -> tuple[str, ...]:
        """With no model yet, those that a training would take."""
        return self.model(run).declaration.sequences if self.runs() else tuple(self.train_config["sequences"])

    def runs(self) -> dict[str, Path]:
        """The folder of each finished model. The first is the default, so a new run never takes its place."""
        own = self.folder / "models"
        found = {OWN_MODEL: own} if holds_model(own) else {}
        for record in sorted(self.runs_dir.glob(f"*/models/{RECORD}"), key=lambda path: path.stat().st_mtime):
            if not (RunState(record.parent, overwrite=False).interrupted or read_json(record)["training"]["diverged"]):
                found[record.parents[1].name] = record.parent
        return found

    def chosen(self, run: object = None) -> str:
        if not (runs := self.runs()):
            raise UserError(f"{self.name} has no trained model. Train one, or serve a packed bundle.")
        return choice(f"The run of {self.name}", run or next(iter(runs)), runs)

    def model_dir(self, run: object = None) -> Path:
        return self.runs()[self.chosen(run)]

    def model(self, run: object = None) -> TrainedModel:
        """Its records, with no weights loaded."""
        return self._find(self.model_dir(run))

    def predictor(self, run: object = None) -> Predictor:
        return self._load(self.model_dir(run))
