"""Fitting one model on one split, and testing it. Every training run id is a number of these."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path

import pandas as pd
from lesionkit.augmentation.perturbations import Perturbation
from lesionkit.cohort.case import Case
from lesionkit.cohort.folds import Split, require_trainable
from lesionkit.cohort.patients import patient_hash
from lesionkit.errors import UserError, listing
from lesionkit.evaluation.baseline import fit_comparators
from lesionkit.evaluation.robustness import predict_perturbed
from lesionkit.evaluation.task import Predictions
from lesionkit.files import seed_from
from lesionkit.imaging.dataset import CropDataset
from lesionkit.learners.gradient.learner import divergence
from lesionkit.learners.learner import Assignment, Fitted
from lesionkit.models import TrainedModel, find_model, library_versions
from lesionkit.networks.ensemble import ensemble_of
from lesionkit.result_sets import require_apart
from lesionkit.spec.declaration import Declaration
from lesionkit.spec.input_profile import InputProfile
from lesionkit.spec.record import Lineage, ModelRecord, PatientList, PlainModel
from lesionkit.spec.storage import ONNX, PATIENTS, RECORD, TORCHSCRIPT, WEIGHTS, save_model
from lesionkit.transaction import commit, drafting
from lesionkit.workflows.cohort import Cohort, appearances
from lesionkit.workflows.fold_results import TEST_FILES, FoldResults
from lesionkit.workflows.inputs import cohort_files
from lesionkit.workflows.job import TrainingJob
from lesionkit.workflows.run_state import RUN_FILE, Identity, identity_of
from lesionkit.workflows.seen import seen_cases
from torch import nn

logger = logging.getLogger(__name__)

# An old export goes with its weights: MONAI Deploy would prefer it to the new ones.
MODEL_FILES = (*TEST_FILES, "training_metrics.json", TORCHSCRIPT, ONNX, PATIENTS, WEIGHTS, RECORD)
_DIVERGED, _ROLES = "diverged", ("train", "val", "test")


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="microseconds")


@dataclass
class Fit:
    """`part` names it among its study's models, and picks the matching model of each source."""

    job: TrainingJob
    cohort: Cohort
    split: Split
    part: str
    folder: Path

    def __post_init__(self) -> None:
        require_trainable(self.cohort.cases, self.split, self.job.declaration.classes)
        if not self.job.learner.validates:
            roles = {patient: "train" if role == "val" else role for patient, role in self.split.roles.items()}
            self.split = replace(self.split, roles=roles)
        tested = Cohort(self.cohort.dataset.subset(self.cases("test")), {})
        for source, model in zip(self.job.sources, self.source_models, strict=True):
            if seen := seen_cases(model, tested):
                raise UserError(
                    f"{source.name.capitalize()} in {model.folders[0]} was trained on the patients of {len(seen)} test "
                    f"case(s), so the scores would be too good:{listing(seen, 5)}\n{source.advice(self.part)}"
                )
            source.require_fit(self.part)

    def require_inputs_safe(self, home: Path) -> None:
        """`home` is where the model ends up."""
        inputs = [*cohort_files(self.job, self.cohort.cases), *(one.folders[0] / WEIGHTS for one in self.source_models)]
        inputs += [self.job.outside_weights.file] if self.job.outside_weights else []
        require_apart((home / name for name in (*MODEL_FILES, RUN_FILE)), inputs, "model_dir")

    def cases(self, role: str) -> tuple[Case, ...]:
        return self.split.cases(self.cohort.cases, role)

    def dataset(self, role: str) -> CropDataset:
        return self.cohort.dataset.subset(self.cases(role), self.declaration)

    @cached_property
    def declaration(self) -> Declaration:
        return (self.cohort.dataset.declaration or self.job.declaration).fitted([c.cells for c in self.cases("train")])

    @cached_property
    def comparators(self) -> dict[str, list[PlainModel]]:
        return fit_comparators(self.cases("train"), self.cohort.dataset.facts, self.declaration)

    @cached_property
    def source_models(self) -> list[TrainedModel]:
        return [source.model(self.part) for source in self.job.sources]

    @cached_property
    def identity(self) -> Identity:
        return identity_of(self.job, self.cohort, self.split, [one.record.weights_sha256 for one in self.source_models])

    def assignment(self, run_key: str | None, keep: Callable[[Fitted], None]) -> Assignment:
        def start(network: nn.Module) -> None:
            for source, model in zip(self.job.sources, self.source_models, strict=True):
                source.load_into(network, model, self.declaration, self.dataset("train")[0]["image"])
            if self.job.outside_weights:
                self.job.outside_weights.load_into(network, self.declaration, self.dataset("train")[0]["image"])

        logger.info("Split %s: %s cases.", self.split.fold, ", ".join(f"{len(self.cases(r))} {r}" for r in _ROLES))
        return Assignment(
            train=self.dataset("train"),
            val=self.dataset("val"),
            declaration=self.declaration,
            seed=seed_from(self.job.settings.seed, self.split.fold),
            part=self.part,
            folder=self.folder,
            run_key=run_key,
            overwrite=self.job.settings.overwrite,
            start=start,
            evaluator=lambda network, dataset: self.job.evaluator(network, dataset, None),
            keep=keep,
        )

    def save(self, fitted: Fitted, test: bool = True) -> ModelRecord:
        """A model that diverged never takes the place of an earlier one."""
        validator = self.job.evaluator(self._as_tested(fitted.network), self.dataset("val"), None)
        record = self.job.task.concluded(self._record(fitted), fitted, self.cases("train"), validator)
        if record.training.diverged and (self.folder / WEIGHTS).exists():
            self.folder /= _DIVERGED
        with drafting(self.folder) as draft:
            record = save_model(draft, fitted.network, record)
            commit(draft, MODEL_FILES, MODEL_FILES)
        epoch = f" of epoch {record.training.best['epoch']}" if record.training.best else ""
        logger.info("Saved the model%s in %s.", epoch, self.folder)
        if test and self.cases("test") and not record.training.diverged:
            self._test(fitted.network, TrainedModel([self.folder], [record]))
        return record

    def _as_tested(self, network: nn.Module) -> nn.Module:
        return ensemble_of([network], flips=True) if self.job.settings.flip_averaging else network

    def _test(self, network: nn.Module, model: TrainedModel) -> None:
        settings, flipped = self.job.settings, self._as_tested(network)

        def predict(perturbation: Perturbation | None = None) -> Predictions:
            evaluator = self.job.evaluator(flipped, self.dataset("test"), perturbation)
            return self.job.task.predict(evaluator, model.operating_point)

        perturbed = None
        if settings.test_robustness:
            perturbed = predict_perturbed(lambda one: predict(one).table, settings.seed, settings.voxel_mm)
        FoldResults(predict(), perturbed).save(self.folder, model.name)

    def test_results(self) -> FoldResults:
        """The stored ones if they are sound. Otherwise the model predicts them again."""
        model = self.model()
        while not (found := FoldResults.read(self.folder, model.name)):
            logger.info("Predicting the test cases of %s again.", self.part)
            self._test(model.network().to(self.job.settings.device), model)
        return found

    def _record(self, fitted: Fitted) -> ModelRecord:
        job, facts = self.job, self.cohort.dataset.facts
        used = (*self.cases("train"), *self.cases("val"))

        def lineage(kind: str, own: set[str]) -> tuple[list[str], bool]:
            """What the sources saw has shaped this model too."""
            complete = not fitted.has_outside_weights and all(model.knows_all(kind) for model in self.source_models)
            complete &= not job.outside_weights or job.outside_weights.saw_no_patients
            return sorted(own.union(*(model.seen(kind) for model in self.source_models))), complete

        return ModelRecord(
            bundle=job.settings.bundle_name,
            part=self.part,
            finished_at=now(),
            declaration=self.declaration,
            learner=job.learner.name,
            network=fitted.spec,
            preprocessing=job.recipe.preprocessing,
            settings=job.recipe.settings,
            components=job.recipe.components,
            versions=library_versions(),
            training=replace(fitted.training, cases={role: len(self.cases(role)) for role in _ROLES}),
            scans=Lineage(*lineage("scans", {facts[case.case_id]["scan"] for case in used})),
            patients=PatientList(
                *lineage("patients", {patient_hash(case.patient_id) for case in used}),
                roles={patient_hash(patient): role for patient, role in self.split.roles.items()},
                folds={patient_hash(patient): fold for patient, fold in self.split.folds.items()},
            ),
            groups=job.settings.groups,
            input_profile=InputProfile.fit(
                self.declaration.sequences, list(appearances(self.cohort.dataset, used).values())
            ),
            calibration=fitted.calibration,
            comparators=self.comparators,
            builds_on=None if fitted.has_outside_weights else [one.record.making for one in self.source_models],
        )

    def require_converged(self, record: ModelRecord) -> None:
        """A training that diverged is an error, and not a result."""
        if (training := record.training).diverged:
            raise divergence(
                training.epochs, f"The best model, of epoch {training.best['epoch']}, is kept in {self.folder}"
            )

    def model(self) -> TrainedModel:
        model = find_model(self.folder, "single")
        self.require_converged(model.record)
        return model

    def splits_table(self) -> pd.DataFrame:
        rows = [(c.case_id, c.patient_id, self.split.fold, self.split.roles[c.patient_id]) for c in self.cohort.cases]
        return pd.DataFrame(rows, columns=["case_id", "patient_id", "fold", "split"])
