"""Trained models on disk: `model.pt`, and the `model.json` that says how to build its network and preprocessing."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from monai.transforms import Compose
from monai.utils import instantiate
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

import lesionkit
from lesionkit.cohort.manifest import patient_key
from lesionkit.errors import UserError, choice
from lesionkit.files import digest, json_text, read_json, replacing, sha256
from lesionkit.networks.ensemble import Ensemble
from lesionkit.networks.layout import guard_layout
from lesionkit.tensor_files import load_tensors, serialized

FORMAT_VERSION = 1
WEIGHTS, RECORD, ENSEMBLE = "model.pt", "model.json", "ensemble.json"
TORCHSCRIPT, ONNX = "model.ts", "model.onnx"

Record = dict[str, Any]


def library_versions() -> dict[str, str]:
    names = ("monai", "torch", "numpy", "scipy", "nibabel", "pytorch-ignite")
    return {"lesionkit": lesionkit.__version__} | {name: version(name) for name in names}


def patient_hash(patient_id: str) -> str:
    return digest(patient_key(patient_id))


def build(spec: Any) -> Any:
    """Make the object that a spec describes: a MONAI config in which no reference or expression is left."""
    if isinstance(spec, list):
        return [build(item) for item in spec]
    if not isinstance(spec, dict):
        return spec
    arguments = {name: build(value) for name, value in spec.items() if not name.startswith("_")}
    return (
        instantiate(spec["_target_"], spec.get("_mode_", "default"), **arguments) if "_target_" in spec else arguments
    )


class _WithoutRandomWeights(TorchFunctionMode):
    """Drawing weights that are about to be replaced takes a full-size network a second."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") not in ("normal_", "uniform_", "kaiming_uniform_"):
            return func(*args, **(kwargs or {}))
        tensor = args[0] if args else kwargs["tensor"]
        tensor.detach().zero_()
        return tensor


def save_model(folder: Path, network: nn.Module, record: Record) -> None:
    """Both files are complete on disk before either replaces an earlier one."""
    weights = serialized({name: value.cpu().contiguous() for name, value in network.state_dict().items()})
    checksum = hashlib.sha256(weights).hexdigest()
    with replacing(folder / RECORD) as record_stream, replacing(folder / WEIGHTS) as weights_stream:
        record_stream.write(
            json_text({**record, "format_version": FORMAT_VERSION, "weights_sha256": checksum}).encode()
        )
        record_stream.flush()
        weights_stream.write(weights)
    for export in (TORCHSCRIPT, ONNX):  # MONAI Deploy would prefer an old export to the new weights.
        (folder / export).unlink(missing_ok=True)


def read_record(folder: Path) -> Record:
    for name in (WEIGHTS, RECORD):
        if not (folder / name).is_file():
            raise UserError(
                f"There are no trained weights: {folder / name} is missing. "
                "Run training first, or name the folder of a trained model with --model_dir."
            )
    record = read_json(folder / RECORD)
    if record.get("format_version", 0) > FORMAT_VERSION:
        raise UserError(f"{folder / RECORD} was written by a newer lesionkit. Upgrade to use it.")
    return record


@dataclass(frozen=True)
class TrainedModel:
    """One model, or the folds of a cross-validation."""

    folders: Sequence[Path]
    records: Sequence[Record]

    @property
    def record(self) -> Record:
        """The first member's. Classes, network and preprocessing are the same for all."""
        return self.records[0]

    @property
    def classes(self) -> list[str]:
        return self.record["classes"]

    @property
    def operating_point(self) -> list[float]:
        """The prediction is the class with the largest probability ÷ this."""
        return np.mean([record["operating_point"] for record in self.records], axis=0).tolist()

    def seen(self, kind: str) -> set[str] | None:
        """Hashes of the `patients` or `scans` that shaped the weights. None for a packed model, which has no list."""
        if any("seen" not in record for record in self.records):
            return None
        return {one for record in self.records for one in record["seen"][kind]}

    def first_member(self) -> "TrainedModel":
        return TrainedModel(self.folders[:1], self.records[:1])

    def weights(self, member: int = 0) -> Mapping[str, Tensor]:
        path = self.folders[member] / WEIGHTS
        if sha256(path) != self.records[member]["weights_sha256"]:
            raise UserError(
                f"{path} is not the file that {RECORD} describes: it is damaged or was replaced. "
                "If training was interrupted, give its command again."
            )
        return load_tensors(path, mapped=True)

    def network(self, flip_averaging: bool = False) -> nn.Module:
        members = []
        for member, record in enumerate(self.records):
            with _WithoutRandomWeights():
                network = build(record["network"])
            guard_layout(network)
            network.load_state_dict(self.weights(member), strict=True)
            members.append(network)
        if isinstance(members[0], Ensemble):
            members[0].flips = flip_averaging
        elif len(members) > 1 or flip_averaging:
            return Ensemble(members, flip_averaging).eval()
        return members[0].eval()

    def preprocessing(self) -> Compose:
        return build(self.record["preprocessing"])


def holds_model(folder: Path) -> bool:
    """Whether `find_model` has anything to look at there: a single model, or a cross-validation."""
    return any((folder / name).is_file() for name in (RECORD, ENSEMBLE))


def find_model(model_dir: str | Path, members: str = "latest", bundle: str | None = None) -> TrainedModel:
    """The "single" model in `model_dir`, its "folds", or whichever of the two finished "latest"."""
    folder = Path(model_dir)
    study = read_json(folder / ENSEMBLE) if (folder / ENSEMBLE).is_file() else None
    if choice("members", members, ["latest", "single", "folds"]) == "latest":
        single = read_record(folder) if (folder / RECORD).is_file() else None
        folds_are_newer = study and (not single or (study["finished_at"] or "") > single["finished_at"])
        members = "folds" if folds_are_newer else "single"
    folders = [folder]
    if members == "folds":
        if not study or not study["finished_at"]:
            raise UserError(f"{folder} has no finished cross-validation. Run cross_validation: it resumes.")
        folders = [folder / name for name in study["members"]]
    model = TrainedModel(folders, [read_record(one) for one in folders])
    if bundle and model.record["bundle"] != bundle:
        raise UserError(f"{folder} holds a model of {model.record['bundle']}, not of {bundle}.")
    return model
