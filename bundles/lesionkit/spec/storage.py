"""One model's files: its weights, its record, and the list of its patients."""

import hashlib
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from lesionkit.errors import Damaged, UserError
from lesionkit.files import read_json, read_stored, replacing, write_json
from lesionkit.spec.migration import record_from_format_1
from lesionkit.spec.record import FORMAT_VERSION, ModelRecord, PatientList
from lesionkit.tensor_files import serialized
from lesionkit.transaction import settle
from pydantic import TypeAdapter, ValidationError
from torch import nn

WEIGHTS, RECORD, ENSEMBLE = "model.pt", "model.json", "ensemble.json"
TORCHSCRIPT, ONNX = "model.ts", "model.onnx"
PATIENTS = "patients.json"
"""Apart from the record, which is shared: a short id is soon guessed from its hash."""

Stored = TypeVar("Stored")

_REDO = "Restore it, or give the training's command again with --overwrite true."
_adapter = cache(TypeAdapter)


def typed(kind: type[Stored], content: Any, path: Path, way_out: str) -> Stored:
    try:
        return _adapter(kind).validate_python(content)  # type: ignore[arg-type]
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise Damaged(f"{path} is damaged at {place}. {way_out}") from None


def save_model(folder: Path, network: nn.Module, record: ModelRecord) -> ModelRecord:
    """Write into a draft, or a new folder. Returns the record with its checksum."""
    weights = serialized({name: value.cpu().contiguous() for name, value in network.state_dict().items()})
    record = replace(record, format_version=FORMAT_VERSION, weights_sha256=hashlib.sha256(weights).hexdigest())
    with replacing(folder / WEIGHTS) as stream:
        stream.write(weights)
    content = asdict(record)
    if patients := content.pop("patients"):
        write_json(folder / PATIENTS, patients | {name: content[name] for name in ("format_version", "weights_sha256")})
    write_json(folder / RECORD, content)
    return record


def read_record(folder: Path) -> ModelRecord:
    settle(folder)
    for name in (WEIGHTS, RECORD):
        if not (folder / name).is_file():
            raise UserError(
                f"There are no trained weights: {folder / name} is missing. "
                "Run training first, or name the folder of a trained model with --model_dir."
            )
    content = read_stored(folder / RECORD, FORMAT_VERSION, ("weights_sha256", "network", "training"), _REDO)
    if content["format_version"] == 1:
        return typed(ModelRecord, record_from_format_1(content), folder / RECORD, _REDO)
    record = typed(ModelRecord, content, folder / RECORD, _REDO)
    return replace(record, patients=_read_patients(folder / PATIENTS, record.weights_sha256))


def _read_patients(path: Path, weights_sha256: str) -> PatientList | None:
    if not path.is_file():
        return None
    way_out = "Restore it, or delete it: the model then knows its training cases by their scans alone."
    content = read_stored(path, FORMAT_VERSION, ("weights_sha256",), way_out)
    if content["weights_sha256"] != weights_sha256:
        raise UserError(f"{path} is that of another model. {way_out}")
    return typed(PatientList, content, path, way_out)


def scores_file(folder: Path, run: str) -> Path:
    return folder / f"{run}_metrics.json"


def read_scores(path: Path, model: str, training_seconds: float) -> dict[str, Any] | None:
    """The scores in `path`, if they are this model's. Format 1's name no model, but give its exact training time."""
    try:
        scores = read_json(path)
    except (FileNotFoundError, UserError):
        return None
    if not isinstance(scores, dict):
        return None
    own = scores["model"] == model if "model" in scores else scores.get("training_seconds") == training_seconds
    return scores if own else None
