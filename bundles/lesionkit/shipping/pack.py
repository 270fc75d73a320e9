"""`lesionkit pack`: a bundle that needs only PyPI packages, and holds nothing about its patients."""

import json
import logging
import math
import shutil
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import lesionkit
import yaml
from lesionkit.bundle_folders import bundle_folder, default_places, shipped_bundle
from lesionkit.errors import UserError, in_words
from lesionkit.evaluation.summary import headline_scores
from lesionkit.files import read_json, sha256, write_json, write_text
from lesionkit.models import TrainedModel, holds_model
from lesionkit.networks.ensemble import Ensemble
from lesionkit.shipping import contents
from lesionkit.shipping.description import ModelInput, covariate_in_words, summary, task_in_words
from lesionkit.shipping.exports import export_onnx, export_torchscript
from lesionkit.shipping.model_card import model_card, published_scores
from lesionkit.spec.names import Spec
from lesionkit.spec.record import Lineage, ModelRecord
from lesionkit.spec.storage import ONNX, TORCHSCRIPT, WEIGHTS, save_model
from lesionkit.workflows.entry import INFERENCE, TRAIN, load_config

logger = logging.getLogger(__name__)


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
    name = (config := read_json(source / "configs" / TRAIN))["bundle_name"]
    target, archive = folder.absolute() / name, folder.absolute() / f"{name}.zip"
    if taken := next((path for path in (target, archive) if path.exists()), None):
        raise UserError(f"{taken} already exists. Pack into another folder, or remove it first.")
    if not model_dir and holds_model(stored := default_places(source)["model_dir"]):
        model_dir = stored
    if "assembly" not in config:  # A copy of 0.1, whose code is for its own library.
        source = shipped_bundle(name)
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
    made_with = {**trained.settings, **trained.components}
    own = {k: v for k, v in made_with.items() if k != "fold" and not contents.names_a_path(json.dumps(v))}
    write_json(configs / TRAIN, config := contents.impersonal(read_json(source / "configs" / TRAIN) | own, source))
    if model.classes:
        write_json(configs / INFERENCE, read_json(configs / INFERENCE) | {"flip_averaging": flip_averaging})
    network, spec = model.network(flip_averaging), trained.network
    if isinstance(network, Ensemble) and "members" not in spec:
        spec = {"_name_": "ensemble", "members": [one.network for one in model.records]}
    record = save_model(draft / "models", network, _published_record(model, spec, own.keys() & config.keys()))
    packed = TrainedModel([draft / "models"], [record])
    write_json(configs / "metadata.json", metadata := _metadata(read_json(configs / "metadata.json"), packed))
    readme = draft / "docs" / "README.md"
    write_text(readme, model_card(readme.read_text("utf-8"), metadata["description"], packed, flip_averaging))


def _published_record(model: TrainedModel, network: Spec, entries: Collection[str]) -> ModelRecord:
    """It keeps its scans' fingerprints, which tell nothing to one who lacks the scans, and no trace of its patients."""
    trained = model.record
    if (scores := published_scores(model.scores())) is None:
        logger.warning("There are no scores of these weights. If their run was stopped, give its command again first.")
    fitted = all(one.calibration and one.calibration.temperature_fitted for one in model.records)
    return ModelRecord(
        bundle=trained.bundle,
        part="",
        finished_at=trained.finished_at,
        declaration=model.declaration,
        learner=trained.learner,
        network=network,
        preprocessing=trained.preprocessing,
        settings={name: value for name, value in trained.settings.items() if name in entries},
        components={name: value for name, value in trained.components.items() if name in (*entries, "initial_weights")},
        versions=trained.versions,
        training=replace(trained.training, history=[]),
        scans=Lineage(sorted(model.seen("scans")), model.knows_all("scans")),
        groups=trained.groups,
        input_profile=trained.input_profile,
        calibration=trained.calibration and replace(trained.calibration, temperature_fitted=fitted),
        training_prior=trained.training_prior,
        operating_point=model.operating_point,
        thresholds=model.thresholds,
        comparators=model.comparators,
        validation=trained.validation,
        name=model.name,
        scores=scores,
        builds_on=None if trained.builds_on else trained.builds_on,  # Their settings may hold paths.
    )


def _metadata(metadata: dict[str, Any], model: TrainedModel) -> dict[str, Any]:
    takes, task = ModelInput.of(model), task_in_words(model, metadata)
    image, pred = metadata["network_data_format"]["inputs"]["image"], metadata["network_data_format"]["outputs"]["pred"]
    smallest, *larger = takes.boxes
    steps = [(side, math.gcd(*(box[axis] - side for box in larger))) for axis, side in enumerate(smallest)]
    image["spatial_shape"] = [f"{side - step}+{step}*n" if step else side for side, step in steps]
    image |= {"num_channels": len(takes.sequences), "channel_def": dict(enumerate(takes.sequences))}
    if model.classes:
        pred |= {"num_channels": len(model.classes), "channel_def": dict(enumerate(model.classes))}
        metadata["pred_classes"] = f"One logit for each of {', '.join(model.classes)}. A softmax gives probabilities."
    else:
        pred |= {name: image[name] for name in ("spatial_shape", "num_channels", "channel_def")}
    if covariates := model.declaration.covariates:
        metadata["network_data_format"]["inputs"]["covariates"] = {
            **{"type": "tuples", "format": "covariates", "num_channels": len(covariates), "spatial_shape": []},
            **{"dtype": "float32", "value_range": [], "is_patch_data": False},
            "channel_def": dict(enumerate(map(covariate_in_words, covariates))),
        }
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
