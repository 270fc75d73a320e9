"""`lesionkit pack`: a bundle that needs only PyPI packages, and holds nothing about its patients."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import yaml

import lesionkit
from lesionkit.bundle_folders import bundle_folder
from lesionkit.errors import UserError
from lesionkit.evaluation.summary import headline_scores
from lesionkit.files import read_json, sha256, write_json, write_text
from lesionkit.models import ONNX, TORCHSCRIPT, WEIGHTS, Record, TrainedModel, holds_model, save_model
from lesionkit.networks.ensemble import Ensemble
from lesionkit.shipping.exports import export_onnx, export_torchscript, input_shapes
from lesionkit.shipping.model_card import with_performance
from lesionkit.workflows.runner import INFERENCE, TRAIN, load_config

# What goes in is listed, so that nothing that a user left in these folders can slip in.
_BUNDLE_FILES = ("LICENSE", "docs/README.md", "scripts/*.py", "configs/variants/*.yaml", "configs/logging.conf")
_CONFIGS = (TRAIN, INFERENCE, "metadata.json", "multi_gpu_train.json")
_LIBRARY_FILES = ("**/*.py", "report/templates/*")
_PRIVATE = ("seen", "split")


def pack_bundle(
    bundle: str | Path,
    folder: Path,
    model_dir: Path | None = None,
    members: str = "latest",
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
        _copy_code(source, draft)
        if model_dir:
            model = load_config(source, INFERENCE, model_dir=model_dir, members=members)["model"]
            _add_model(draft, model, flip_averaging and bool(model.classes))
            export_torchscript(draft, draft / "models" / TORCHSCRIPT)
            if onnx:
                export_onnx(draft, draft / "models" / ONNX)
            _list_large_files(draft, url)
        Path(shutil.make_archive(str(draft), "zip", draft.parent, name)).rename(archive)
        draft.rename(target)
    return target


def _copy_code(source: Path, draft: Path) -> None:
    library = Path(lesionkit.__file__).parent
    bundle_files = (*_BUNDLE_FILES, *(f"configs/{name}" for name in _CONFIGS))
    for root, patterns, destination in ((source, bundle_files, draft), (library, _LIBRARY_FILES, draft / "lesionkit")):
        for relative in (file.relative_to(root) for pattern in patterns for file in root.glob(pattern)):
            if relative.parts[0] != "bundles":  # A wheel keeps the four bundles inside the library.
                (destination / relative).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(root / relative, destination / relative)


def _add_model(draft: Path, model: TrainedModel, flip_averaging: bool) -> None:
    network = model.network(flip_averaging)
    record: Record = {key: value for key, value in model.record.items() if key not in _PRIVATE} | {"part": ""}
    record["training"] = {key: value for key, value in record["training"].items() if key != "history"}
    if isinstance(network, Ensemble) and "members" not in record["network"]:
        members = [one["network"] for one in model.records]
        record["network"] = {"_target_": f"{Ensemble.__module__}.Ensemble", "members": members}
        record["operating_point"] = model.operating_point
    save_model(draft / "models", network, record)
    configs = draft / "configs"
    settings = {name: value for name, value in record["settings"].items() if name != "fold"}
    write_json(configs / TRAIN, read_json(configs / TRAIN) | settings | record["components"])
    if model.classes:
        write_json(configs / INFERENCE, read_json(configs / INFERENCE) | {"flip_averaging": flip_averaging})
    metrics = _own_metrics(model)
    write_json(configs / "metadata.json", _metadata(draft, model, metrics))
    readme = draft / "docs" / "README.md"
    write_text(readme, with_performance(readme.read_text("utf-8"), model, metrics, flip_averaging))


def _own_metrics(model: TrainedModel) -> dict[str, Any]:
    folder = model.folders[0]
    path = (
        folder.parent / "cross_validation_metrics.json" if len(model.folders) > 1 else folder / "training_metrics.json"
    )
    return read_json(path) if path.is_file() and not model.record["training"]["diverged"] else {}


def _metadata(draft: Path, model: TrainedModel, metrics: dict[str, Any]) -> dict[str, Any]:
    metadata, settings = read_json(draft / "configs" / "metadata.json"), model.record["settings"]
    image, pred = metadata["network_data_format"]["inputs"]["image"], metadata["network_data_format"]["outputs"]["pred"]
    smallest, *larger = input_shapes(draft)
    step = settings.get("patch_size")
    image["spatial_shape"] = [f"{side - step}+{step}*n" if larger else side for side in smallest[2:]]
    image |= {"num_channels": smallest[1], "channel_def": dict(enumerate(settings["sequences"]))}
    if model.classes:
        pred |= {"num_channels": len(model.classes), "channel_def": dict(enumerate(model.classes))}
        metadata["pred_classes"] = f"One logit for each of {', '.join(model.classes)}. A softmax gives probabilities."
    else:
        pred["spatial_shape"] = image["spatial_shape"]
    return metadata | {"eval_metrics": headline_scores(metrics)}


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
