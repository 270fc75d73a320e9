"""A bundle, with the model that it came with and those trained from Label."""

from functools import cache
from pathlib import Path

from lesionkit.errors import UserError, choice
from lesionkit.files import read_json
from lesionkit.model_files import RECORD
from lesionkit.models import holds_model
from lesionkit.shipping.predictor import Predictor
from lesionkit.workflows.run_state import RunState
from lesionkit.workflows.runner import TRAIN

OWN_MODEL = "bundle"


class ServedBundle:
    def __init__(self, folder: Path, runs_dir: Path, device: str | None) -> None:
        self.folder = folder
        self.train_config = read_json(folder / "configs" / TRAIN)
        self.description: str = read_json(folder / "configs" / "metadata.json")["description"]
        self.name: str = self.train_config["bundle_name"]
        self.sequences: list[str] = self.train_config["sequences"]
        self.runs_dir = runs_dir / self.name
        self.device_setting = {"device": device} if device else {}
        # A finished run never changes, so each is loaded once.
        self._load = cache(lambda model_dir: Predictor(folder, model_dir=model_dir, **self.device_setting))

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

    def predictor(self, run: object = None) -> Predictor:
        return self._load(self.model_dir(run))
