"""Fitting a `features` model. It has no epochs to choose between, so it trains on every patient outside the test."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from lesionkit.compute.cpu_kernels import fast_kernels
from lesionkit.compute.devices import device_name, exact_convolutions
from lesionkit.errors import UserError
from lesionkit.imaging.dataset import CropDataset
from lesionkit.imaging.features.measurements import measurement_names
from lesionkit.learners.features.pretrained import load_encoder
from lesionkit.learners.features.remembering import Remembering
from lesionkit.learners.features.ridge import fit_groups
from lesionkit.learners.learner import Assignment, Cost, Fitted, Learner
from lesionkit.models import WithoutRandomWeights
from lesionkit.networks.feature_network import FeatureNetwork
from lesionkit.networks.slice_encoder import SliceEncoder
from lesionkit.spec.declaration import Declaration
from lesionkit.spec.record import Calibration, TrainingSummary
from threadpoolctl import threadpool_limits
from torch import Tensor
from tqdm import tqdm

_SECONDS_TO_FIT_A_CASE = 0.01


class FeatureLearner(Learner):
    """`encoder` is a Hugging Face name, a folder, or "none". `inapplicable` are settings that must be off."""

    name = "features"
    validates = False

    def __init__(self, encoder: str, cache_dir: str | Path, device: torch.device, inapplicable: dict[str, Any]) -> None:
        if given := [name for name, value in inapplicable.items() if value]:
            raise UserError(f"The features overlay cannot be used with {' or '.join(given)}. Leave that out.")
        self.source, self.cache_dir, self.device = encoder, Path(cache_dir), device

    @cached_property
    def encoder(self) -> SliceEncoder | None:
        return None if self.source.lower() == "none" else load_encoder(self.source)

    def prepare(self) -> None:
        _ = self.encoder

    def fit(self, assignment: Assignment) -> Fitted:
        started, classes, cases = time.perf_counter(), assignment.declaration.classes, assignment.train.data
        arguments = self._arguments(assignment.declaration)
        network = self._ready(arguments, assignment.part)
        table = self._table(network, assignment.train)
        parts = np.split(table, np.cumsum([network.measurements, network.encoded_width]), axis=1)
        labels = np.array([classes.index(case.label or "") for case in cases])
        patients = [case.patient_id for case in cases]
        with threadpool_limits(1, "blas"):  # The products are too small to gain from threads.
            model = fit_groups([part for part in parts if part.size], labels, patients, len(classes), assignment.seed)
        learnt = {"center": model.center, "scale": model.scale, "head.weight": model.weight, "head.bias": model.bias}
        network.load_state_dict({name: torch.from_numpy(values) for name, values in learnt.items()}, strict=False)
        seconds = time.perf_counter() - started
        summary = TrainingSummary(device_name(self.device), "fp32", model.weight.size + model.bias.size, seconds)
        answers = zip(cases, cast(np.ndarray, model.held_out), strict=True)
        held_out = {case.case_id: answer for case, answer in answers if np.isfinite(answer).all()}
        calibration = Calibration(1.0, True, [0.0] * len(classes))
        return Fitted(network, {"_name_": "features", **arguments}, summary, calibration, held_out=held_out)

    def cost(self, trial: Assignment, cases: int, trained: int, models: int) -> Cost:
        network, started = self._ready(self._arguments(trial.declaration), trial.part), time.perf_counter()
        self._encoded(network, trial.val)
        each = (time.perf_counter() - started) / len(trial.val)
        return Cost(each * cases + models * (1 + trained * _SECONDS_TO_FIT_A_CASE), 0.5)

    def encode(self, dataset: CropDataset) -> None:
        """Fill the cache."""
        if dataset.declaration:
            self._encoded(self._ready(self._arguments(replace(dataset.declaration, covariates=())), ""), dataset)

    def network(self, arguments: Mapping[str, Any], part: str) -> FeatureNetwork:
        return Remembering(self.cache_dir, **arguments)

    def _arguments(self, declaration: Declaration) -> dict[str, Any]:
        return {
            "classes": len(declaration.classes),
            "sequences": len(declaration.sequences),
            "measurements": len(measurement_names(declaration.sequences)),
            "encoder": self.encoder and self.encoder.arguments(),
            "levels": declaration.levels,
        }

    def _ready(self, arguments: Mapping[str, Any], part: str) -> FeatureNetwork:
        with WithoutRandomWeights():
            network = self.network(arguments, part)
        network.encoder = self.encoder
        return network.eval().to(self.device)

    @torch.no_grad()
    def _encoded(self, network: FeatureNetwork, dataset: CropDataset) -> Tensor:
        # One table from the start: small rows kept between the large images would fragment gigabytes of memory.
        table = torch.empty(len(dataset), network.measurements + network.encoded_width, device=self.device)
        with exact_convolutions(), fast_kernels(self.device):
            for row, case in enumerate(tqdm(dataset.data, "Encoding", unit="case", delay=5, mininterval=5)):
                table[row] = network.forward_features(dataset.stored(case).to(self.device).float()[None])[0]
        return table

    def _table(self, network: FeatureNetwork, dataset: CropDataset) -> np.ndarray:
        features, covariates = self._encoded(network, dataset), dataset.covariates()
        table = network.with_covariates(features, None if covariates is None else covariates.to(self.device))
        return table.double().cpu().numpy()
