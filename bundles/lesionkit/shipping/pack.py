"""`lesionkit pack`: a bundle that needs only PyPI packages, and holds nothing about its patients."""

import json
import logging
import math
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

import lesionkit
from lesionkit.bundle_folders import bundle_folder
from lesionkit.errors import UserError
from lesionkit.evaluation.summary import headline_scores
from lesionkit.files import read_json, sha256, write_json, write_text
from lesionkit.model_files import ONNX, TORCHSCRIPT, WEIGHTS, Record, save_model
from lesionkit.models import TrainedModel, holds_model
from lesionkit.networks.ensemble import Ensemble
from lesionkit.shipping import contents
from lesionkit.shipping.description import ModelInput, in_words, summary, task_in_words
from lesionkit.shipping.exports import export_onnx, export_torchscript
from lesionkit.shipping.model_card import model_card, published_scores
from lesionkit.workflows.runner import INFERENCE, TRAIN, load_config

logger = logging.getLogger(__name__)

_OF_RECORD = (
    *("bundle", "finished_at", "classes", "network", "preprocessing", "versions", "input_profile"),
    *("calibration", "training_prior", "operating_point", "validation"),
)
_OF_TRAINING = ("device", "precision", "parameters", "cases", "seconds", "diverged", "too_few_to_choose", "best")


def pack_bundle(
    bundle: str | Path,
    folder: Path,
    model_dir: Path | None = None,
    members: str = "auto",
    flip_averaging: bool = False,
    onnx: bool = False,
    url: str = "",
) -> Path:
    """Without `model_dir` it takes the bundle's own `models`, and if there is none it makes a copy to work in."""
    source = bundle_folder(bundle)
    name = read_json(source / "configs" / TRAIN)["bundle_name"]
    target, archive = folder.absolute() / name, folder.absolute() / f"{name}.zip"
    if taken := next((path for path in (target, archive) if path.exists()), None):
        raise UserError(f"{taken} already exists. Pack into another folder, or remove it first.")
    if not model_dir and holds_model(source / "models"):
        model_dir = source / "models"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".packing") as scratch:
        draft = Path(scratch).absolute() / name
        library = Path(lesionkit.__file__).parent
        _copy(contents.library_files(library), library, draft / "lesionkit")
        _copy(contents.plain_files(source), source, draft)
        for config in contents.CONFIGS:
            write_json(draft / config, contents.impersonal(read_json(source / config), source))
        if model_dir:
            model = load_config(source, INFERENCE, model_dir=model_dir, members=members)["model"]
            _add_model(draft, source, model, flip_averaging and bool(model.classes))
        _copy(contents.scripts_named_in(contents.configuration(draft), source), source, draft)
        try:
            contents.require_publishable(draft)
        except UserError as error:
            raise UserError(
                f"Nothing was packed, as {error}\nTake that out of {source}, or out of the model's settings."
            ) from None
        if model_dir:
            export_torchscript(draft, draft / "models" / TORCHSCRIPT)
            if onnx:
                export_onnx(draft, draft / "models" / ONNX)
            _list_large_files(draft, url)
        Path(shutil.make_archive(str(draft), "zip", draft.parent, name)).rename(archive)
        draft.rename(target)
    return target


def _copy(files: Iterable[Path], root: Path, destination: Path) -> None:
    for file in filter(Path.is_file, files):
        (copy := destination / file.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _add_model(draft: Path, source: Path, model: TrainedModel, flip_averaging: bool) -> None:
    configs, trained = draft / "configs", model.record
    # A path among them belongs to training alone: the network's and the preprocessing's are in the record.
    own = {
        k: v
        for k, v in (trained["settings"] | trained["components"]).items()
        if not contents.names_a_path(json.dumps(v))
    }
    own.pop("fold", None)
    config = contents.impersonal(read_json(source / "configs" / TRAIN) | own, source)
    write_json(configs / TRAIN, config)
    if model.classes:
        write_json(configs / INFERENCE, read_json(configs / INFERENCE) | {"flip_averaging": flip_averaging})
    network, record = model.network(flip_averaging), _published_record(model)
    for kind in ("settings", "components"):
        record[kind] = {name: value for name, value in trained[kind].items() if name in own and name in config}
    if isinstance(network, Ensemble) and "members" not in record["network"]:
        members = [one["network"] for one in model.records]
        record["network"] = {"_target_": f"{Ensemble.__module__}.Ensemble", "members": members}
        record["operating_point"] = model.operating_point
    packed = TrainedModel([draft / "models"], [save_model(draft / "models", network, record)])
    write_json(configs / "metadata.json", metadata := _metadata(read_json(configs / "metadata.json"), packed))
    readme = draft / "docs" / "README.md"
    write_text(readme, model_card(readme.read_text("utf-8"), metadata["description"], packed, flip_averaging))


def _published_record(model: TrainedModel) -> Record:
    """It keeps its scans' fingerprints, which tell nothing to one who lacks the scans, and no trace of its patients."""
    trained, training = model.record, model.record["training"]
    if (scores := published_scores(model.scores())) is None:
        logger.warning("There are no scores of these weights. If their run was stopped, give its command again first.")
    record = {key: trained[key] for key in _OF_RECORD if key in trained}
    if record.get("calibration"):
        fitted = all(one["calibration"]["temperature_fitted"] for one in model.records)
        record["calibration"] = record["calibration"] | {"temperature_fitted": fitted}
    epochs = (
        len(training["history"]) if "history" in training else training.get("epochs", trained["settings"]["epochs"])
    )
    return record | {
        "name": model.name,
        "part": "",
        "training": {key: training[key] for key in _OF_TRAINING if key in training} | {"epochs": epochs},
        "scans": {"seen": sorted(model.seen("scans")), "complete": model.knows_all("scans")},
        "patients": None,
        "scores": scores,
    }


def _metadata(metadata: dict[str, Any], model: TrainedModel) -> dict[str, Any]:
    takes, task = ModelInput.of(model), task_in_words(model, metadata)
    image, pred = metadata["network_data_format"]["inputs"]["image"], metadata["network_data_format"]["outputs"]["pred"]
    smallest, *larger = takes.boxes
    step = math.gcd(*(box[0] - smallest[0] for box in larger))
    image["spatial_shape"] = [f"{side - step}+{step}*n" if step else side for side in smallest]
    image |= {"num_channels": len(takes.sequences), "channel_def": dict(enumerate(takes.sequences))}
    if model.classes:
        pred |= {"num_channels": len(model.classes), "channel_def": dict(enumerate(model.classes))}
        metadata["pred_classes"] = f"One logit for each of {', '.join(model.classes)}. A softmax gives probabilities."
    else:
        pred |= {name: image[name] for name in ("spatial_shape", "num_channels", "channel_def")}
    if metadata["data_source"].startswith("None"):
        metadata["data_source"] = "Its trainer's own cohort."
    return metadata | {
        "task": task,
        "description": summary(model, task),
        "image_classes": f"{takes.crop[0].upper()}{takes.crop[1:]}, with the channel(s) {in_words(takes.sequences)}.",
        "eval_metrics": headline_scores(model.scores() or {}),
    }


def _list_large_files(draft: Path, url: str) -> None:
    files = [file for name in (WEIGHTS, TORCHSCRIPT, ONNX) if (file := draft / "models" / name).exists()]
    entries = [
        {
            "path": f"models/{file.name}",
            "url": f"{url.rstrip('/')}/{file.name}" if url else "",
            "hash_val": sha256(file),
            "hash_type": "sha256",
        }
        for file in files
    ]
    write_text(draft / "large_files.yml", yaml.safe_dump({"large_files": entries}, sort_keys=False))
