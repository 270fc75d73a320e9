"""Training one model on one split, and testing it. Every training run id is a number of these."""

import logging
from collections import Counter
from dataclasses import asdict, dataclass
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import nn

from lesionkit.augmentation.perturbations import Perturbation
from lesionkit.cohort.folds import Split, require_trainable
from lesionkit.errors import UserError
from lesionkit.evaluation.robustness import predict_perturbed
from lesionkit.evaluation.task import Predictions
from lesionkit.files import seed_from
from lesionkit.input_profile import InputProfile
from lesionkit.model_files import ONNX, PATIENTS, RECORD, TORCHSCRIPT, WEIGHTS, Record, patient_hash, save_model
from lesionkit.models import TrainedModel, find_model, library_versions
from lesionkit.networks.ensemble import Ensemble
from lesionkit.networks.layout import guard_layout
from lesionkit.result_sets import require_apart
from lesionkit.training.devices import device_name, peak_gpu_gb
from lesionkit.training.handlers import diverged
from lesionkit.training.resume import resume
from lesionkit.training.trainer import FastTrainer
from lesionkit.transaction import commit, drafting
from lesionkit.workflows.cohort import Cohort, appearances
from lesionkit.workflows.config import Config
from lesionkit.workflows.fold_results import TEST_FILES, FoldResults
from lesionkit.workflows.inputs import cohort_files
from lesionkit.workflows.run_state import (
    PRETRAINING,
    RUN_FILE,
    Identity,
    identity_of,
    result_settings,
    swapped_components,
)
from lesionkit.workflows.sources import copy_all_but_head

logger = logging.getLogger(__name__)

# An old export goes with its weights: MONAI Deploy would prefer it to the new ones.
MODEL_FILES = (*TEST_FILES, "training_metrics.json", TORCHSCRIPT, ONNX, PATIENTS, WEIGHTS, RECORD)
_DIVERGED = "diverged"


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="microseconds")


@dataclass
class Fit:
    """`part` names it among its study's models, and picks the matching model of each source."""

    config: Config
    cohort: Cohort
    split: Split
    part: str
    folder: Path

    def __post_init__(self) -> None:
        require_trainable(self.cohort.cases, self.split, self.config["task"].classes)
        tested = Cohort(self.cohort.dataset.subset(self.cases("test")), {})
        for source in self.config["sources"]:
            source.require_unseen(self.part, tested)
            source.require_fit(self.part)

    def require_inputs_safe(self, home: Path) -> None:
        """`home` is where the model ends up."""
        inputs = [
            *cohort_files(self.config, self.cohort.cases),
            *(one.folders[0] / WEIGHTS for one in self.source_models),
        ]
        require_apart((home / name for name in (*MODEL_FILES, RUN_FILE)), inputs, "model_dir")

    def cases(self, role: str) -> tuple:
        return self.split.cases(self.cohort.cases, role)

    @cached_property
    def source_models(self) -> list[TrainedModel]:
        return [source.model(self.part) for source in self.config["sources"]]

    @cached_property
    def identity(self) -> Identity:
        weights = [model.record["weights_sha256"] for model in self.source_models]
        return identity_of(self.config, self.cohort, self.split, weights)

    def components(self, **values: Any) -> Config:
        """The config, filled in for this split."""
        return self.config.changed(
            dataset=self.cohort.dataset,
            store=self.config["store"],
            train_cases=self.cases("train"),
            **{"val_cases": self.cases("val"), "model_dir": self.folder, "part": self.part, **values},
        )

    def trainer(self, run_key: str, **values: Any) -> FastTrainer:
        """Ready to run: with the weights of its sources, or as it was when it was interrupted."""
        config = self.components(**values)
        counts = Counter(self.split.roles[case.patient_id] for case in self.cohort.cases)
        logger.info(
            "Split %s: %s cases.", self.split.fold, ", ".join(f"{counts[r]} {r}" for r in ("train", "val", "test"))
        )
        torch.manual_seed(seed_from(config["seed"], self.split.fold))
        network = config["network"]
        guard_layout(network)
        network.to(config["device"])
        for source, model in zip(config["sources"], self.source_models, strict=True):
            source.load_into(network, model, config)
        trainer = config["train::trainer"]
        trainer.run_key = run_key
        if not resume(trainer, config["model_dir"], config["overwrite"]) and config.raw["pretraining"]:
            self._pretrain(trainer, config)
        return trainer

    def _pretrain(self, trainer: FastTrainer, config: Config) -> None:
        """Train a twin with the entries that `pretraining` replaces, and start from all but its last layer."""
        place = {"model_dir": self.folder / PRETRAINING, "part": f"{self.part}_{PRETRAINING}"}
        twin = self.trainer(trainer.run_key, **config.raw["pretraining"], **place, pretraining={}, val_cases=())
        twin.run()
        if diverged(twin.history[-1]):
            raise _divergence(twin.history, "No model was saved")
        copy_all_but_head(twin.network.state_dict(), trainer.network, config)
        trainer.pretraining_seconds = twin.seconds

    def save(self, trainer: FastTrainer) -> Record:
        """Store the best epoch's model. One that diverged never takes the place of an earlier model."""
        if diverged(trainer.history[-1]) and not trainer.best_weights:
            raise _divergence(trainer.history, "No model was saved")
        network = trainer.network.eval()
        if trainer.best_weights:
            network.load_state_dict(trainer.best_weights)
        config = self._predicting_with(network)
        record = self._record(trainer) | config["task"].finish(trainer, config["validate::evaluator"])
        if record["training"]["diverged"] and (self.folder / WEIGHTS).exists():
            self.folder /= _DIVERGED
        with drafting(self.folder) as draft:
            record = save_model(draft, network, record)
            commit(draft, MODEL_FILES, MODEL_FILES)
        logger.info("Saved the model of epoch %s in %s.", record["training"]["best"].get("epoch", "last"), self.folder)
        if self.cases("test") and not record["training"]["diverged"]:
            self._test(config, network, TrainedModel([self.folder], [record]))
        return record

    def _predicting_with(self, network: nn.Module) -> Config:
        return self.components(network=network, precision="fp32", val_batch_size=self.config["batch_size"])

    def _test(self, config: Config, network: nn.Module, model: TrainedModel) -> None:
        flipped = Ensemble([network], flips=True) if config.raw.get("flip_averaging") else network

        def predict(perturbation: Perturbation | None = None) -> Predictions:
            tester = config.changed(network=flipped, val_cases=self.cases("test"), perturbation=perturbation)
            return config["task"].predict(tester["validate::evaluator"], model.record)

        perturbed = None
        if config.raw.get("test_robustness"):
            perturbed = predict_perturbed(lambda one: predict(one).table, config["seed"], config["voxel_mm"])
        FoldResults(predict(), perturbed).save(self.folder, model.name)

    def test_results(self) -> FoldResults:
        """The stored ones if they are sound. Otherwise the model predicts them again."""
        model = self.model()
        if not FoldResults.read(self.folder, model.name):
            logger.info("Predicting the test cases of %s again.", self.part)
            network = model.network().to(self.config["device"])
            self._test(self._predicting_with(network), network, model)
        return FoldResults.read(self.folder, model.name)  # type: ignore[return-value]

    def _lineage(self, kind: str, own: set[str]) -> dict[str, Any]:
        """What the sources saw has shaped this model too."""
        return {
            "seen": sorted(own.union(*(model.seen(kind) for model in self.source_models))),
            "complete": all(model.knows_all(kind) for model in self.source_models),
        }

    def _record(self, trainer: FastTrainer) -> Record:
        config, facts = self.config, self.cohort.dataset.facts
        used = (*self.cases("train"), *self.cases("val"))
        profile = InputProfile.fit(config["sequences"], list(appearances(self.cohort.dataset, used).values()))
        return {
            "bundle": config["bundle_name"],
            "part": self.part,
            "finished_at": now(),
            "classes": list(config["task"].classes),
            "network": config.spec("network_def"),
            "preprocessing": config.spec("preprocessing"),
            "settings": result_settings(config),
            "components": swapped_components(config),
            "versions": library_versions(),
            "training": {
                "device": device_name(config["device"]),
                "precision": str(trainer.precision).removeprefix("torch."),
                "parameters": sum(one.numel() for one in trainer.network.parameters() if one.requires_grad),
                "cases": {role: len(self.cases(role)) for role in ("train", "val", "test")},
                "seconds": trainer.seconds,
                "peak_gpu_gb": peak_gpu_gb(config["device"]),
                "diverged": diverged(trainer.history[-1]),
                "too_few_to_choose": trainer.too_few_to_choose,
                "best": trainer.best,
                "history": trainer.history,
            },
            "input_profile": profile and asdict(profile),
            "scans": self._lineage("scans", {facts[case.case_id]["scan"] for case in used}),
            "patients": self._lineage("patients", {patient_hash(case.patient_id) for case in used})
            | {
                "roles": {patient_hash(patient): role for patient, role in self.split.roles.items()},
                "folds": {patient_hash(patient): fold for patient, fold in self.split.folds.items()},
            },
        }

    def require_converged(self, record: Record) -> None:
        """A training that diverged is an error, and not a result."""
        if (training := record["training"])["diverged"]:
            kept = f"The best model, of epoch {training['best']['epoch']}, is kept in {self.folder}"
            raise _divergence(training["history"], kept)

    def model(self) -> TrainedModel:
        model = find_model(self.folder, "single")
        self.require_converged(model.record)
        return model

    def splits_table(self) -> pd.DataFrame:
        rows = [(c.case_id, c.patient_id, self.split.fold, self.split.roles[c.patient_id]) for c in self.cohort.cases]
        return pd.DataFrame(rows, columns=["case_id", "patient_id", "fold", "split"])


def _divergence(history: list[dict], kept: str) -> UserError:
    return UserError(
        f"The loss became NaN in epoch {history[-1]['epoch']}, so training stopped. {kept}. "
        "Try a lower --learning_rate, or --precision fp32."
    )
