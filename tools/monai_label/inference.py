"""Label's inference tasks: class probabilities as JSON, and stage 1's codes as a label volume."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from lesionkit.errors import choice
from lesionkit.imaging.loading import read_volume
from lesionkit.imaging.nifti import write_nifti
from lesionkit.imaging.overlay import onto_scan
from lesionkit.imaging.volume import Grid, Volume
from lesionkit.importers.series_names import absence_notes
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from tools.monai_label.cases import BoundCase, bind_case
from tools.monai_label.datastore import CaseDatastore
from tools.monai_label.segments import LESION, code_segments
from tools.monai_label.served_bundle import ServedBundle


class Predict(InferTask):
    def __init__(self, bundle: ServedBundle, datastore: CaseDatastore, kind: InferType, labels: dict[str, int]) -> None:
        super().__init__(kind, labels, dimension=3, description=bundle.description)
        self.bundle, self.datastore = bundle, datastore

    def is_valid(self) -> bool:
        return bool(self.bundle.runs())

    def config(self) -> dict[str, Any]:
        """Viewers show a list as a menu, with its first item chosen."""
        return {"run": list(self.bundle.runs()), "stored_lesion": True}

    def predict(self, request: Mapping[str, Any]) -> tuple[BoundCase, dict[str, Any]]:
        run = self.bundle.chosen(request.get("run"))
        predictor = self.bundle.predictor(run)
        takes = predictor.model.declaration
        case = bind_case(request, takes, self.datastore)
        inputs = {name: scan.name for name, scan in case.scans.items()} | case.lesion | case.covariates
        if "mask" in inputs:
            inputs["mask"] = "uploaded" if request.get("label") else "stored"
        answer = predictor.predict(case.images | case.lesion | case.covariates)
        message = "; ".join(filter(None, [*absence_notes(takes.sequences, case.scans), answer["message"]]))
        return case, answer | {"message": message, "run": run, "inputs": inputs}


class Classify(Predict):
    def __init__(self, bundle: ServedBundle, datastore: CaseDatastore) -> None:
        # Viewers make a segment of each label, and the one thing to draw is the lesion.
        super().__init__(bundle, datastore, InferType.CLASSIFICATION, {LESION: 1})

    def __call__(self, request: Mapping[str, Any]) -> tuple[None, dict[str, Any]]:
        return None, self.predict(request)[1]


class MapCodes(Predict):
    def __init__(self, bundle: ServedBundle, datastore: CaseDatastore) -> None:
        settings = bundle.model().record.settings if bundle.runs() else bundle.train_config
        super().__init__(bundle, datastore, InferType.SEGMENTATION, code_segments(settings["codes"]))

    def config(self) -> dict[str, Any]:
        return super().config() | {"sequence": list(self.bundle.sequences())}

    def __call__(self, request: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        case, answer = self.predict(request)
        sequences = list(case.scans)
        sequence = choice("sequence", request.get("sequence") or sequences[0], sequences)
        scan = case.scans[sequence]
        grid = (scan if isinstance(scan, Volume) else read_volume(scan)).grid
        crop = Grid(answer.pop("affine"), answer.pop("reconstruction").shape[1:])
        codes = answer.pop("codes")[self.bundle.sequences(answer["run"]).index(sequence)]
        labels = onto_scan(codes.astype(np.float32) + 1, crop, grid, order=0).astype(np.uint16)
        # All of them, used or not: Slicer takes the nth name for the label n.
        names = code_segments(self.bundle.model(answer["run"]).record.settings["codes"])
        return label_file(labels, grid), answer | {"sequence": sequence, "label_names": names}


def answer_file(suffix: str) -> str:
    """Label removes it once it is sent."""
    handle, path = tempfile.mkstemp(suffix)
    os.close(handle)
    return path


def label_file(labels: np.ndarray, grid: Grid) -> str:
    write_nifti(Path(path := answer_file(".nii.gz")), labels, grid.affine)
    return path
