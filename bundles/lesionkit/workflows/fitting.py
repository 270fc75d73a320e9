"""Training one model on one split, and testing it. Every training run id is a number of these."""

import logging
from collections import Counter
from dataclasses import dataclass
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
from lesionkit.files import read_csv, seed_from, write_csv
from lesionkit.models import Record, TrainedModel, find_model, library_versions, patient_hash, save_model
from lesionkit.networks.ensemble import Ensemble
from lesionkit.networks.layout import guard_layout
from lesionkit.training.devices import device_name, peak_gpu_gb
from lesionkit.training.handlers import diverged
from lesionkit.training.resume import resume
from lesionkit.training.trainer import FastTrainer
from lesionkit.workflows.cohort import Cohort
from lesionkit.workflows.config import Config
from lesionkit.workflows.run_state import PRETRAINING, Identity, identity_of, result_settings, swapped_components
from lesionkit.workflows.sources import copy_all_but_head

logger = logging.getLogger(__name__)

TEST_PREDICTIONS, TEST_EMBEDDINGS = "test_predictions.csv", "test_embeddings.csv"
TEST_PERTURBED = "test_perturbed.csv"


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

    def trainer(self, **values: Any) -> FastTrainer:
        """Ready to run: with the weights of its sources, or as it was when it was interrupted."""
        config = self.components(**values)
        counts = Counter(self.split.roles[case.patient_id] for case in self.cohort.cases)
        logger.info(
            "Split %s: %s cases.", self.split.fold, ", ".join(f"{counts[r]} {r}" for r in ("train", "val", "test"))
        )
        torch.manual_seed(seed_from(config["seed"], self.split.fold))
        network = build_network(config)
        for source, model in zip(config["sources"], self.source_models, strict=True):
            source.load_into(network, model, config)
        trainer = config["train::trainer"]
        if not resume(trainer, config["model_dir"]) and config.raw["pretraining"]:
            self._pretrain(trainer, config)
        return trainer

    def _pretrain(self, trainer: FastTrainer, config: Config) -> None:
        """Train a twin with the entries that `pretraining` replaces, and start from all but its last layer."""
        place = {"model_dir": self.folder / PRETRAINING, "part": f"{self.part}_{PRETRAINING}"}
        twin = self.trainer(**config.raw["pretraining"], **place, pretraining={}, val_cases=())
        twin.run()
        if diverged(twin.history[-1]):
            raise self.divergence(twin.history, None)
        copy_all_but_head(twin.network.state_dict(), trainer.network, config)
        trainer.pretraining_seconds = twin.seconds

    def save(self, trainer: FastTrainer) -> None:
        """Store the best epoch's model, and its predictions for the test split."""
        if diverged(trainer.history[-1]) and not trainer.best_weights:
            raise self.divergence(trainer.history, None)
        network = trainer.network.eval()
        if trainer.best_weights:
            network.load_state_dict(trainer.best_weights)
        config = self.components(network=network, precision="fp32", val_batch_size=self.config["batch_size"])
        record = self._record(trainer) | config["task"].finish(trainer, config["validate::evaluator"])
        save_model(self.folder, network, record)
        logger.info("Saved the model of epoch %s in %s.", record["training"]["best"].get("epoch", "last"), self.folder)
        for stale in (TEST_PREDICTIONS, TEST_EMBEDDINGS, TEST_PERTURBED):
            (self.folder / stale).unlink(missing_ok=True)
        if self.cases("test"):
            self._test(config, network, record)

    def _test(self, config: Config, network: nn.Module, record: Record) -> None:
        flipped = Ensemble([network], flips=True) if config.raw.get("flip_averaging") else network

        def predict(perturbation: Perturbation | None = None) -> Predictions:
            tester = config.changed(network=flipped, val_cases=self.cases("test"), perturbation=perturbation)
            return config["task"].predict(tester["validate::evaluator"], record)

        if config.raw.get("test_robustness"):
            perturbed = predict_perturbed(lambda one: predict(one).table, config["seed"], config["voxel_mm"])
            write_csv(self.folder / TEST_PERTURBED, perturbed)
        predictions = predict()
        write_csv(self.folder / TEST_PREDICTIONS, predictions.table)
        if predictions.embeddings is not None:
            write_csv(
                self.folder / TEST_EMBEDDINGS, predictions.embeddings.round(3).rename_axis("case_id").reset_index()
            )

    def _record(self, trainer: FastTrainer) -> Record:
        config, facts = self.config, self.cohort.dataset.facts
        used = (*self.cases("train"), *self.cases("val"))
        seen = {
            "patients": {patient_hash(case.patient_id) for case in used},
            "scans": {facts[case.case_id]["scan"] for case in used},
        }
        for model in self.source_models:
            seen = {kind: own | (model.seen(kind) or set()) for kind, own in seen.items()}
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
                "sources_checked_for_leaks": all(model.seen("patients") is not None for model in self.source_models),
                "best": trainer.best,
                "history": trainer.history,
            },
            "seen": {kind: sorted(hashes) for kind, hashes in seen.items()},
            "split": {
                "roles": {patient_hash(patient): role for patient, role in self.split.roles.items()},
                "folds": {patient_hash(patient): fold for patient, fold in self.split.folds.items()},
            },
        }

    def divergence(self, history: list[dict], best: dict | None) -> UserError:
        kept = f"The best model, of epoch {best['epoch']}, is kept in {self.folder}" if best else "No model was saved"
        return UserError(
            f"The loss became NaN in epoch {history[-1]['epoch']}, so training stopped. {kept}. "
            "Try a lower --learning_rate, or --precision fp32."
        )

    def model(self) -> TrainedModel:
        """The saved model. A training that diverged is an error, and not a result."""
        model = find_model(self.folder, "single")
        if (training := model.record["training"])["diverged"]:
            raise self.divergence(training["history"], training["best"])
        return model

    def predictions(self) -> Predictions:
        embeddings = self.folder / TEST_EMBEDDINGS
        table = read_csv(self.folder / TEST_PREDICTIONS)
        return Predictions(table, read_csv(embeddings).set_index("case_id") if embeddings.exists() else None)

    def perturbed_predictions(self) -> pd.DataFrame:
        return read_csv(self.folder / TEST_PERTURBED)

    def splits_table(self) -> pd.DataFrame:
        rows = [(c.case_id, c.patient_id, self.split.fold, self.split.roles[c.patient_id]) for c in self.cohort.cases]
        return pd.DataFrame(rows, columns=["case_id", "patient_id", "fold", "split"])


def build_network(config: Config) -> nn.Module:
    try:
        network = config["network"]
    except RuntimeError as error:
        if isinstance(error.__cause__, TypeError | ValueError):
            raise UserError(f"The network cannot be built with these settings: {error.__cause__}") from None
        raise
    guard_layout(network)
    return network.to(config["device"])
