"""The app: inference tasks and a training task for each bundle."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any, NoReturn

import lesionkit
from lesionkit.bundle_folders import STAGE1
from lesionkit.compute.devices import choose_device
from lesionkit.errors import UserError, choice, plain_exit
from lesionkit.files import sha256
from lesionkit.imaging.segmenter.drawing import Segmenter
from monailabel.config import settings
from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.tasks.infer_v2 import InferTask
from monailabel.tasks.activelearning.first import First
from monailabel.tasks.activelearning.random import Random

from tools.monai_label.datastore import CaseDatastore
from tools.monai_label.inference import Classify, MapCodes
from tools.monai_label.served_bundle import ServedBundle
from tools.monai_label.sessions import ConfinedSessions
from tools.monai_label.slicer import DrawMask, MarkAnswer, OutlineAnswer, ShowMask
from tools.monai_label.strategies import EveryCase
from tools.monai_label.training import Train
from tools.monai_label.view import VIEWED


class LabelApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, Any]) -> None:
        self.bundles: dict[str, ServedBundle] = {}
        for folder in conf["bundles"]:
            bundle = ServedBundle(Path(folder), Path(app_dir) / "runs", conf["device"])
            if self.bundles.setdefault(bundle.name, bundle) is not bundle:
                raise UserError(f"{bundle.name} is given twice. One server takes one copy of each bundle.")
        self.segmenter = None
        if conf["segmenter"]:
            self.segmenter = Segmenter(Path(conf["segmenter"]), VIEWED, choose_device(conf["device"] or "auto"))
        super().__init__(app_dir, studies, conf, "lesionkit", "3D MRI lesion classifiers", lesionkit.__version__)

    def load_models(self) -> None:
        """The server calls this, to fail at once on a bad model. Label's training process needs none of them."""
        for bundle in self.bundles.values():
            if bundle.runs():
                bundle.predictor()
        if self.segmenter:
            self.segmenter.load()

    def init_datastore(self) -> CaseDatastore:
        uploads = [self.conf["uploads"], self._load_sessions(load=True).store_path]
        return CaseDatastore(self.studies, list(self.bundles.values()), [Path(folder) for folder in uploads])

    def _load_sessions(self, load: bool = False) -> Any:
        return (
            ConfinedSessions(settings.MONAI_LABEL_SESSION_PATH, settings.MONAI_LABEL_SESSION_EXPIRY) if load else None
        )

    def bundle_path(self, model: str) -> str:
        """Label's background tasks import from this folder. If the app named none, a request could."""
        return str(Path(lesionkit.__file__).parents[1])

    def infer_wsi(self, request: dict[str, Any], datastore: CaseDatastore | None = None) -> NoReturn:
        raise UserError("These models take MRI, not whole-slide images.")

    def init_infers(self) -> dict[str, InferTask]:
        datastore = self.datastore()
        tasks: dict[str, InferTask] = {"stored_mask": ShowMask(datastore)}  # Slicer runs the first by itself.
        if self.segmenter:
            tasks["segmenter"] = DrawMask(self.segmenter, datastore)
        for name, bundle in self.bundles.items():
            if name == STAGE1:
                tasks[name] = MapCodes(bundle, datastore)
            else:
                tasks[name] = Classify(bundle, datastore)
                tasks[f"{name}_answer"] = MarkAnswer(bundle, datastore)
                tasks[f"{name}_outline"] = OutlineAnswer(bundle, datastore)
        return tasks

    def init_trainers(self) -> dict[str, Train]:
        return {name: Train(bundle, self.bundles.get(STAGE1)) for name, bundle in self.bundles.items()}

    def init_strategies(self) -> dict[str, Any]:
        return {"random": Random(), "first": First(), "every_case": EveryCase()}

    def next_sample(self, request: dict[str, Any]) -> dict[str, Any]:
        self.datastore().refresh()  # Label's watcher does not see new folders.
        if sample := super().next_sample(request):
            # Slicer keeps its downloads by name, and without a checksum would show an earlier one.
            sample["checksum"] = f"SHA256:{sha256(self.datastore().open_in_viewer(sample['id']))}"
        return sample

    def infer(self, request: dict[str, Any], datastore: CaseDatastore | None = None) -> dict[str, Any]:
        choice("The model", request["model"], self._infers)
        # Label turns `image` into one path, but the task needs the id to find the other sequences and the mask.
        return super().infer({**request, "scans": request["image"]}, datastore)

    def train(self, request: dict[str, Any]) -> dict[str, Any]:
        # In Label's training process, the client sees the last lines of the output.
        with nullcontext() if self._server_mode else plain_exit():
            choice("The model", request["model"], self.bundles)
            return super().train(request)
