"""From a config to typed jobs, and back to the config's own components for each model that a job makes."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any

from lesionkit.augmentation.perturbations import Perturbation
from lesionkit.augmentation.scans import measures_scans, with_perturbed_scans
from lesionkit.cohort.case import Case
from lesionkit.cohort.manifest import ManifestReader
from lesionkit.cohort.tables import table_file
from lesionkit.compute.evaluator import CropEvaluator
from lesionkit.compute.loader import CropLoader
from lesionkit.compute.store import CropStore
from lesionkit.errors import UserError
from lesionkit.findings import warn
from lesionkit.imaging.dataset import CropDataset
from lesionkit.imaging.prepare.step import with_preparation
from lesionkit.imaging.segmenter.drawing import Segmenter
from lesionkit.learners.gradient.learner import GradientLearner
from lesionkit.learners.gradient.outside_weights import OutsideWeights
from lesionkit.learners.gradient.trainer import FastTrainer
from lesionkit.learners.learner import Assignment
from lesionkit.models import TrainedModel
from lesionkit.spec.covariates import Covariate
from lesionkit.spec.declaration import Declaration
from lesionkit.spec.names import Spec, with_stable_names
from lesionkit.spec.settings import Settings
from lesionkit.workflows.config import Config
from lesionkit.workflows.drawn_masks import with_drawn_masks, with_mask_origins
from lesionkit.workflows.job import Job, PredictionJob, Recipe, TrainingJob
from lesionkit.workflows.recipe import result_settings, swapped_components
from lesionkit.workflows.sources import Source
from lesionkit.workflows.standalone import standalone_assignment
from monai.transforms import Compose
from torch import nn

logger = logging.getLogger(__name__)

_FOLDERS_READ = ("model_dir", "cache_dir", "stage1_dir", "initial_model", "segmenter")
_DATA = {"train::dataset::data": "train", "validate::dataset::data": "val", "dataset::data": None}
"""Where MONAI's users list cases, each with the split that it gives them."""


def crop_dataset(data: Sequence[Any], assembly: "Assembly", transform: Compose, **arguments: Any) -> CropDataset:
    """The config's `dataset`. MONAI's users give `data` as mappings, which are read like a manifest's rows."""
    cases = data if all(isinstance(one, Case) for one in data) else assembly.read_cases(check_leaks=False)
    steps = with_preparation(transform, assembly.settings.prepare, assembly.declaration.skull, arguments["cache_dir"])
    return CropDataset(cases, steps, declaration=assembly.declaration, **arguments)


class Assembly:
    """The config refers to it as `@assembly`."""

    def __init__(self, config: Config) -> None:
        self.config = config.changed(assembly=self)
        self._cases: dict[bool, list[Case]] = {}

    @cached_property
    def _model(self) -> TrainedModel | None:
        return self.config["model"] if "train" not in self.config.raw else None

    @cached_property
    def settings(self) -> Settings:
        given = {one.name: self.config[one.name] for one in fields(Settings) if one.name in self.config.raw}
        manifests = given["manifest"] if isinstance(given["manifest"], list | tuple) else [given["manifest"]]
        default_groups = self._model.record.groups if self._model else self.config["covariates"]
        typed: dict[str, Any] = {name: Path(given[name]) for name in ("model_dir", "output_dir", "cache_dir")}
        typed |= {
            "columns": self.config.plain("columns"),
            "manifest": tuple(map(Path, manifests)),
            "groups": tuple(given["groups"] or default_groups),
        }
        return Settings(**given | typed)

    @cached_property
    def declaration(self) -> Declaration:
        if self._model:
            return self._model.declaration
        config, classes = self.config, tuple(self.config["task"].classes)
        return Declaration(
            tuple(config["sequences"]),
            classes,
            tuple(config["optional_sequences"]),
            {name: (low, high) for name, (low, high) in config["fixed_ranges"].items()},
            tuple(map(Covariate, config["covariates"] if classes else ())),
            skull=False if self.settings.prepare == "always" else None,
        )

    @cached_property
    def segmenter(self) -> Segmenter | None:
        if not self.config.raw.get("segmenter") or not (folder := self.config["segmenter"]):
            return None
        return Segmenter(Path(folder), self.declaration.sequences, self.settings.device, self.settings.prepare)

    def _listed_rows(self) -> list[Mapping[str, Any]]:
        rows = []
        for place, split in _DATA.items():
            if self.config.is_changed(place):
                rows += [
                    {"split": split, **row} if split and isinstance(row, Mapping) else row
                    for row in self.config.plain(place)
                ]
        return rows

    def read_cases(self, check_leaks: bool = True) -> list[Case]:
        if check_leaks not in self._cases:
            self._cases[check_leaks] = self._read_cases(check_leaks)
        return list(self._cases[check_leaks])

    def _read_cases(self, check_leaks: bool) -> list[Case]:
        groups, if_present = (self.settings.groups, ()) if self.config["groups"] else ((), self.settings.groups)
        read_label = self.config["task"].read_label
        labels = read_label if check_leaks or not self._model else _or_unlabelled(read_label)
        further = self.segmenter.own_sequences if self.segmenter else None
        reader = ManifestReader(self.declaration, labels, self.settings.columns, groups, if_present, further)
        rows = self._listed_rows()
        cases = reader.read_rows(rows, check_leaks) if rows else reader.read(self.settings.manifest, check_leaks)
        if self.segmenter:
            cases = with_drawn_masks(cases, self.segmenter, self.settings)
        return with_mask_origins(cases, self.declaration.classes)

    def cases(self) -> list[Case]:
        """None where there is no manifest: the Model Zoo builds every entry with no data at hand."""
        has_data = self._listed_rows() or all(table_file(path).exists() for path in self.settings.manifest)
        return self.read_cases(check_leaks=not self._model) if has_data else []

    @cached_property
    def has_masks(self) -> bool:
        """Whether no labelled case is a point alone. If only some were, that could give their class away."""
        cases = [case for case in self.cases() if case.label and not case.problem]
        points = [case.case_id for case in cases if case.is_point]
        if points and any(case.has_mask for case in cases):
            warn(f"{len(points)} case(s) have no mask, so the model gets only the centre of every lesion.", points)
        return not points

    def _dataset(self, cases: Sequence[Case]) -> CropDataset:
        return self.config.changed(dataset=self.config.raw["dataset"] | {"data": tuple(cases)})["dataset"]

    def _job_parts(self) -> dict[str, Any]:
        config = self.config
        return {
            "settings": self.settings,
            "declaration": self.declaration,
            "task": config["task"],
            "read_cases": self.read_cases,
            "dataset": self._dataset,
            "report_page": lambda content: config["report_page"](content),
            "folders_read": [Path(config[name]) for name in _FOLDERS_READ if name in config.raw and config[name]],
        }

    def job(self) -> Job:
        return Job(**self._job_parts())

    def prediction_job(self) -> PredictionJob:
        config, model = self.config, self.config["model"]
        network = config["network"]

        def evaluator(dataset: CropDataset, perturbation: Perturbation | None) -> CropEvaluator:
            loader = config.raw["dataloader"] | {"augmentation": perturbation}
            if perturbation and measures_scans(dataset):
                dataset, loader = with_perturbed_scans(dataset, perturbation), config.raw["dataloader"]
            return config.changed(model=model, network=network, dataset=dataset, dataloader=loader)["evaluator"]

        return PredictionJob(**self._job_parts(), model=model, network=network, evaluator=evaluator)

    def training_job(self, study: str | None = None) -> TrainingJob:
        """`study` is how the names of a study's models begin: `fold` or `domain`."""
        sources = [source.for_run(study) for source in self.config["sources"] if source]
        changes = self._adopted(sources, study)
        if study:  # Ranks take whole folds.
            changes["data_parallel"] = False
        if "tracking_uri" in self.config.raw:  # MLflow would take folds that train at once for one run.
            changes["folds_at_once"] = 1
        return Assembly(self.config.changed(**changes))._training_job(sources)

    def trial_job(self) -> TrainingJob:
        """To be timed. It builds on nothing, as its stage 1 may not be trained yet."""
        return self._training_job([])

    def _training_job(self, sources: Sequence[Source]) -> TrainingJob:
        config = self.config
        preprocessing = with_stable_names(config.spec("preprocessing"), self.settings.bundle_name)
        learner, components = config["learner"], swapped_components(config)
        if outside := OutsideWeights.find(config["initial_model"]) if self.starts_warm else None:
            components["initial_weights"] = {"from": outside.name, "sha256": outside.sha256}
        recipe = Recipe(result_settings(config), components, preprocessing)

        def evaluator(network: nn.Module, dataset: CropDataset, perturbation: Perturbation | None) -> CropEvaluator:
            store = config["store"]
            if perturbation and measures_scans(dataset):
                dataset, perturbation = with_perturbed_scans(dataset, perturbation), None
                store = CropStore(self.settings.device, 0)
            loader = CropLoader(dataset, store, self.settings.batch_size, self.declaration.classes, perturbation)
            return CropEvaluator(self.settings.device, loader, network, config["validate::inferer"])

        return TrainingJob(
            **self._job_parts(),
            learner=learner,
            sources=sources,
            recipe=recipe,
            evaluator=evaluator,
            outside_weights=outside,
        )

    def _adopted(self, sources: Sequence[Source], study: str | None) -> dict[str, Any]:
        """Each source's network and crop settings, unless they were set to something else on purpose."""
        config, adopted = self.config, {}
        for source in sources:
            model = source.any_model(f"fold_{config['fold']}" if study != "domain" else "domain_")
            logger.info("Building on %s, in %s.", source.name, source.folder)
            theirs = model.record.settings
            shared = config.needs("network_def", "preprocessing") - {"classes", "min_extent_mm"} | source.also_fixes
            for name in sorted(shared & theirs.keys()):
                if config[name] == theirs[name] or (name in source.may_differ and config.is_changed(name)):
                    continue
                if config.is_changed(name):
                    raise UserError(
                        f"{name} is {config[name]} here, but {source.name} was trained with {theirs[name]}. "
                        "Leave it out, or train both with the same overlays."
                    )
                adopted[name] = theirs[name]
        if adopted:
            logger.info("Adopted from the trained model: %s", ", ".join(f"{k} {v}" for k, v in adopted.items()))
        return adopted

    def assignment(self) -> Assignment:
        """The config's own `assignment`: the split that `training` would use."""
        if not (cases := self.cases()):
            return standalone_assignment(self._training_job([]), cases)
        sources = [source for source in self.config["sources"] if source]
        if adopted := self._adopted(sources, None):
            raise UserError(f"This builds on a trained model, so give the settings of its training: {adopted}.")
        if self.pretrains or not isinstance(self.config["learner"], GradientLearner):
            raise UserError("These overlays work only through a run id, such as training.")
        return standalone_assignment(self._training_job(sources), cases)

    # What `GradientLearner` asks of its engines.

    @property
    def pretrains(self) -> bool:
        return bool(self.config.raw["pretraining"])

    @property
    def starts_warm(self) -> bool:
        return "warm_start" in self.config.raw and self.config["warm_start"]

    def network_spec(self) -> Spec:
        return with_stable_names(self.config.spec("network_def"), self.settings.bundle_name)

    def trainer(self, assignment: Assignment, pretraining: bool = False) -> FastTrainer:
        replaced = self.config.raw["pretraining"] if pretraining else {}
        return self.config.changed(assignment=assignment, store=self.config["store"], **replaced)["train::trainer"]


def _or_unlabelled(read_label: Any) -> Any:
    """A prediction needs no label, so one of another task does not stop it."""

    def lenient(row: Mapping[str, str]) -> str | None:
        try:
            return read_label(row)
        except UserError:
            return None

    return lenient
