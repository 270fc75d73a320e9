"""One model's files: its weights, the record that says how to build and use it, and the list of its patients."""

import hashlib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from torch import nn

from lesionkit.cohort.patients import patient_key
from lesionkit.errors import UserError
from lesionkit.files import digest, read_json, read_stored, replacing, write_json
from lesionkit.tensor_files import serialized
from lesionkit.transaction import settle

FORMAT_VERSION = 2
WEIGHTS, RECORD, ENSEMBLE = "model.pt", "model.json", "ensemble.json"
TORCHSCRIPT, ONNX = "model.ts", "model.onnx"
PATIENTS = "patients.json"
"""Apart from the record, which is shared: a short id is soon guessed from its hash."""

Record = dict[str, Any]
Value = TypeVar("Value")

_REDO = "Restore it, or give the training's command again with --overwrite true."


def patient_hash(patient_id: str) -> str:
    return digest(patient_key(patient_id))


def look_up(by_hash: Mapping[str, Value], patient_id: str) -> Value | None:
    """Format 1 hashed an id with only its letter case made plain, and a hash cannot be migrated."""
    keys = (patient_hash(patient_id), digest(unicodedata.normalize("NFKC", patient_id).casefold()))
    return next((by_hash[key] for key in keys if key in by_hash), None)


def save_model(folder: Path, network: nn.Module, record: Record) -> Record:
    """Write into a draft, or a new folder. Returns the record with its checksum."""
    weights = serialized({name: value.cpu().contiguous() for name, value in network.state_dict().items()})
    tie = {"format_version": FORMAT_VERSION, "weights_sha256": hashlib.sha256(weights).hexdigest()}
    with replacing(folder / WEIGHTS) as stream:
        stream.write(weights)
    if record["patients"]:
        write_json(folder / PATIENTS, record["patients"] | tie)
    write_json(folder / RECORD, {key: value for key, value in record.items() if key != "patients"} | tie)
    return record | tie


def read_record(folder: Path) -> Record:
    """Its `patients` is None where the list did not come with the model."""
    settle(folder)
    for name in (WEIGHTS, RECORD):
        if not (folder / name).is_file():
            raise UserError(
                f"There are no trained weights: {folder / name} is missing. "
                "Run training first, or name the folder of a trained model with --model_dir."
            )
    record = read_stored(folder / RECORD, FORMAT_VERSION, ("weights_sha256", "network", "training"), _REDO)
    if record["format_version"] == 1:
        return _from_format_1(record)
    if not (folder / PATIENTS).is_file():
        return record | {"patients": None}
    way_out = "Restore it, or delete it: the model then knows its training cases by their scans alone."
    patients = read_stored(folder / PATIENTS, FORMAT_VERSION, ("weights_sha256", "seen"), way_out)
    if patients["weights_sha256"] != record["weights_sha256"]:
        raise UserError(f"{folder / PATIENTS} is that of another model. {way_out}")
    return record | {"patients": patients}


def _from_format_1(record: Record) -> Record:
    """It held its patients' hashes itself. A pack held no list at all."""
    seen, split = record.pop("seen", None), record.pop("split", None)
    complete = record["training"].pop("sources_checked_for_leaks") and seen is not None
    return record | {
        "scans": {"seen": seen["scans"] if seen else [], "complete": complete},
        "patients": seen and {"seen": seen["patients"], "complete": complete, **split},
        "input_profile": None,
    }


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
