"""Load a trained bundle once, and predict many cases from Python."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from lesionkit.bundle_folders import bundle_folder
from lesionkit.errors import UserError
from lesionkit.imaging.facts import Facts, message
from lesionkit.imaging.loading import as_tensor
from lesionkit.imaging.outlines.reading import with_marked_point
from lesionkit.imaging.segmenter.drawing import NOTHING_FOUND, Segmenter
from lesionkit.learners.calibration import decide
from lesionkit.models import TrainedModel
from lesionkit.parallel import in_threads
from lesionkit.workflows.entry import INFERENCE, load_config
from monai.data import MetaTensor


def described(model: TrainedModel, probabilities: Any, facts: Facts) -> dict[str, Any]:
    """One case's answer, as every interface gives it."""
    values = np.asarray(probabilities, dtype=float)
    return {
        "prediction": model.classes[int(decide(values, model.operating_point))],
        "probabilities": dict(zip(model.classes, values.tolist(), strict=True)),
        **_remarks(model, facts),
    }


def _remarks(model: TrainedModel, facts: Facts) -> dict[str, str]:
    return {"message": message(facts, *model.doubts(facts)), "model": model.name}


def _is_empty(cell: Any) -> bool:
    """As a blank cell comes from the csv module or from pandas."""
    return cell is pd.NA or (isinstance(cell, float) and np.isnan(cell)) or (isinstance(cell, str) and not cell.strip())


class Predictor:
    """`bundle` is a bundle's name or folder. `settings` are those of its inference.json, such as `model_dir`.

    A case is a mapping with the manifest's columns: a path for each sequence, `mask`, `point_lps` or `point_ras`,
    and any covariates by name. With the setting `segmenter`, it needs no mask.
    """

    def __init__(self, bundle: str | Path, **settings: Any) -> None:
        config = load_config(bundle_folder(bundle), INFERENCE, **settings)
        self.model: TrainedModel = config["model"]
        self.network, self.inferer, self.device = config["network"], config["inferer"], config["device"]
        self.preprocessing, self.postprocessing = config["preprocessing"], config["postprocessing"]
        self.segmenter: Segmenter | None = config["assembly"].segmenter
        if self.segmenter:
            self.segmenter.load()

    def predict(self, case: Mapping[str, Any]) -> dict[str, Any]:
        """`prediction`, `probabilities`, `message` and `model`. Bad input raises `UserError`.

        Stage 1 gives `reconstruction`, `codes` and the crop's `affine` in place of the first two.
        """
        return self._answer(self._prepared(case))

    def predict_many(self, cases: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
        """In order, reading ahead on all cores. A bad case gives a `prediction` of None, and a `message`."""

        def prepared(case: Mapping[str, Any]) -> dict[str, Any] | UserError:
            try:
                return self._prepared(case)
            except UserError as error:
                return error

        for data in in_threads(prepared, cases):
            if isinstance(data, UserError):
                yield {"prediction": None, "probabilities": None, "message": str(data), "model": self.model.name}
            else:
                yield self._answer(data)

    def draw_mask(self, case: Mapping[str, Any]) -> MetaTensor:
        """What the `segmenter` finds, on the grid of the case's first sequence. It can be given as `mask`."""
        if not self.segmenter:
            raise UserError("To draw a mask, give the Predictor a segmenter.")
        mask = self.segmenter.draw({key: value for key, value in case.items() if not _is_empty(value)})
        if not mask.data.any():
            raise UserError(NOTHING_FOUND)
        return as_tensor(replace(mask, notes=("the mask is model-made: the segmenter drew it",)))

    def _prepared(self, case: Mapping[str, Any]) -> dict[str, Any]:
        data = {key: None if _is_empty(value) else value for key, value in case.items()}
        if self.segmenter and (data := with_marked_point(data)).get("mask") is None:
            data["mask"] = self.draw_mask(data)
        for transform in self.preprocessing.transforms:  # One by one, as Compose would bury a UserError.
            data = transform(data)
        return {name: data[name] for name in ("image", "covariates", "lesion") if name in data}

    @torch.no_grad()
    def _answer(self, data: dict[str, Any]) -> dict[str, Any]:
        image, facts = data["image"][None].to(self.device), data["lesion"]
        if self.model.classes:
            logits = self.inferer(image, self.network, covariates=data.get("covariates"))[0].cpu()
            probabilities = self.postprocessing({"pred": logits})["pred"]
            return described(self.model, probabilities, facts)
        coded = self.inferer(image, self.network.with_codes)
        return {
            "reconstruction": coded.reconstruction[0].cpu().numpy(),
            "codes": coded.indices[0].cpu().numpy(),
            "affine": np.array(facts["affine"]),
            **_remarks(self.model, facts),
        }
