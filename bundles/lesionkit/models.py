"""Trained models on disk: `model.pt`, and the `model.json` that says how to build its network and preprocessing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import lesionkit
import numpy as np
from lesionkit.errors import Damaged, UserError, choice
from lesionkit.files import digest, read_stored, sha256
from lesionkit.imaging.covariate_step import ReadCovariatesd
from lesionkit.imaging.facts import Facts
from lesionkit.imaging.prepare.step import with_preparation
from lesionkit.networks.ensemble import Ensemble, ensemble_of
from lesionkit.networks.layout import guard_layout
from lesionkit.spec.declaration import Declaration, of_ensemble
from lesionkit.spec.migration import weights_from_format_1
from lesionkit.spec.names import build, network_name
from lesionkit.spec.record import FORMAT_VERSION, Lineage, ModelRecord, PlainModel, Thresholds
from lesionkit.spec.storage import ENSEMBLE, RECORD, WEIGHTS, read_record, read_scores, scores_file
from lesionkit.tensor_files import load_tensors
from lesionkit.transaction import settle
from monai.transforms import Compose
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


def library_versions() -> dict[str, str]:
    names = ("monai", "torch", "numpy", "scipy", "nibabel", "pytorch-ignite")
    return {"lesionkit": lesionkit.__version__} | {name: version(name) for name in names}


class WithoutRandomWeights(TorchFunctionMode):
    """Drawing weights that are about to be replaced takes a full-size network a second."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") not in ("normal_", "uniform_", "kaiming_uniform_"):
            return func(*args, **(kwargs or {}))
        tensor = args[0] if args else kwargs["tensor"]
        tensor.detach().zero_()
        return tensor


@dataclass(frozen=True)
class TrainedModel:
    """One model, or the folds of a cross-validation."""

    folders: Sequence[Path]
    records: Sequence[ModelRecord]

    @property
    def record(self) -> ModelRecord:
        """The first member's. Classes, network and preprocessing are the same for all."""
        return self.records[0]

    @cached_property
    def declaration(self) -> Declaration:
        return of_ensemble([record.declaration for record in self.records])

    @property
    def classes(self) -> list[str]:
        return list(self.declaration.classes)

    @property
    def operating_point(self) -> list[float]:
        """The prediction is the class with the largest probability ÷ this."""
        return np.mean([record.operating_point for record in self.records], axis=0).tolist()

    @property
    def thresholds(self) -> Thresholds | None:
        """An ensemble averages them, as it does its probabilities. A model from before 0.3 has none."""
        own = [record.thresholds for record in self.records if record.thresholds]
        if len(own) < len(self.records):
            return None
        by_class, cases = np.mean([one.by_class for one in own], axis=0), np.min([one.cases for one in own], axis=0)
        return Thresholds(by_class.tolist(), cases.tolist())

    @property
    def comparators(self) -> dict[str, list[PlainModel]]:
        """The plain models that every member has."""
        names = [name for name in self.record.comparators if all(name in one.comparators for one in self.records)]
        return {name: [plain for record in self.records for plain in record.comparators[name]] for name in names}

    @property
    def name(self) -> str:
        """A short hash of the weights. A pack keeps that of the model that it was made from."""
        checksums = [record.weights_sha256 for record in self.records]
        return self.record.name or (checksums[0] if len(checksums) == 1 else digest(checksums))[:12]

    @property
    def training_seconds(self) -> float:
        return sum(record.training.seconds for record in self.records)

    def _lineages(self, kind: str) -> list[Lineage | None]:
        return [{"scans": record.scans, "patients": record.patients}[kind] for record in self.records]

    def seen(self, kind: str) -> set[str]:
        """Hashes of the `patients` or `scans` that are known to have shaped the weights."""
        return {one for lineage in self._lineages(kind) if lineage for one in lineage.seen}

    def knows_all(self, kind: str) -> bool:
        """Whether `seen` is the whole list."""
        return all(lineage and lineage.complete for lineage in self._lineages(kind))

    def scores(self) -> Mapping[str, Any] | None:
        """What the run that trained these very weights wrote in metrics.json."""
        folder, single = self.folders[0], len(self.folders) == 1
        path = scores_file(folder, "training") if single else scores_file(folder.parent, "cross_validation")
        return self.record.scores or read_scores(path, self.name, self.training_seconds)

    def doubts(self, facts: Facts) -> list[str]:
        """How a case differs from what the model was trained on."""
        profile = self.record.input_profile
        return profile.doubts(facts["appearance"]) if profile and "appearance" in facts else []

    @property
    def reads_features(self) -> bool:
        return network_name(self.record.network) in ("features", "combined")

    def first_member(self) -> "TrainedModel":
        return TrainedModel(self.folders[:1], self.records[:1])

    def require_sound(self, member: int = 0) -> None:
        if sha256(path := self.folders[member] / WEIGHTS) != self.records[member].weights_sha256:
            raise Damaged(
                f"{path} is not the file that {RECORD} describes: it is damaged or was replaced. "
                "Restore it, or give the training's command again."
            )

    def weights(self, member: int = 0) -> dict[str, Tensor]:
        self.require_sound(member)
        return dict(weights_from_format_1(load_tensors(self.folders[member] / WEIGHTS, mapped=True)))

    def network(self, flip_averaging: bool = False) -> nn.Module:
        if flip_averaging and self.reads_features:
            raise UserError("flip_averaging does not apply to a model of features or auto. Leave that out.")
        if self.reads_features and len({digest(record.network.get("encoder")) for record in self.records}) > 1:
            raise UserError("These folds were fitted with different encoders. Train again with --overwrite true.")
        members = []
        for member, record in enumerate(self.records):
            with WithoutRandomWeights():
                network = build(record.network, record.bundle)
            guard_layout(network)
            network.load_state_dict(self.weights(member), strict=True)
            members.append(network)
        if isinstance(members[0], Ensemble):
            members[0].flips = flip_averaging
        elif len(members) > 1 or flip_averaging:
            return ensemble_of(members, flip_averaging).eval()
        return members[0].eval()

    def preprocessing(self, prepare: str = "auto", cache_dir: str | Path | None = None) -> Compose:
        steps = build(self.record.preprocessing, self.record.bundle)
        steps = with_preparation(steps, prepare, self.declaration.skull, cache_dir)
        return Compose([*steps.transforms, ReadCovariatesd(self.declaration)]) if self.declaration.covariates else steps


def holds_model(folder: Path) -> bool:
    """Whether `find_model` has anything to look at there: a single model, or a cross-validation."""
    return any((folder / name).is_file() for name in (RECORD, ENSEMBLE))


def read_study(marker: Path) -> dict[str, Any] | None:
    """The list of a study's models, if there is one."""
    settle(marker.parent)
    way_out = "Give the study's command again: it keeps the finished models."
    return read_stored(marker, FORMAT_VERSION, ("members", "finished_at"), way_out) if marker.is_file() else None


def find_model(model_dir: str | Path, members: str = "auto", bundle: str | None = None) -> TrainedModel:
    """The "single" model in `model_dir`, its "folds", whichever finished "latest", or ("auto") the only one there."""
    folder = Path(model_dir)
    choice("members", members, ["auto", "single", "folds", "latest"])
    study = None if members == "single" else read_study(folder / ENSEMBLE)
    finished = study and study["finished_at"]
    if members in ("auto", "latest") and not (folder / RECORD).is_file():
        members = "folds" if study else "single"
    elif members == "auto" and finished:
        raise UserError(
            f"{folder} holds both a cross-validation and a single model. "
            "Choose one with --members folds or --members single."
        )
    elif members == "latest" and finished and finished > read_record(folder).finished_at:
        members = "folds"
    model = _folds(folder, study) if members == "folds" else TrainedModel([folder], [read_record(folder)])
    if bundle and model.record.bundle != bundle:
        raise UserError(f"{folder} holds a model of {model.record.bundle}, not of {bundle}.")
    return model


def _folds(folder: Path, study: dict[str, Any] | None) -> TrainedModel:
    if not study or not study["finished_at"]:
        raise UserError(f"{folder} has no finished cross-validation. Run cross_validation: it resumes.")
    folders = [folder / name for name in study["members"]]
    model = TrainedModel(folders, [read_record(one) for one in folders])
    for place, record, checksum in zip(folders, model.records, study.get("weights_sha256", ()), strict=False):
        if record.weights_sha256 != checksum:
            raise UserError(
                f"{place} is not the model that this cross-validation trained. Give the study's command again."
            )
    return model
