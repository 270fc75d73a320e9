"""TorchScript and ONNX."""

import logging
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lesionkit.files import replacing
from lesionkit.models import TrainedModel, find_model
from lesionkit.shipping.description import ModelInput
from lesionkit.spec.storage import WEIGHTS
from lesionkit.workflows.entry import INFERENCE, load_config
from monai.bundle import ckpt_export
from torch import Tensor


@contextmanager
def without_chatter() -> Iterator[None]:
    """MONAI's tools log all their arguments, and the tracer warns of every check on a shape."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(disabled)


def _arguments(bundle: Path) -> dict[str, Any]:
    return {
        "net_id": "network_def",
        "bundle_root": str(bundle),
        "ckpt_file": str(bundle / "models" / WEIGHTS),
        "config_file": str(bundle / "configs" / INFERENCE),
        "meta_file": str(bundle / "configs" / "metadata.json"),
    }


def example_inputs(model: TrainedModel) -> list[dict[str, Tensor]]:
    return ModelInput.of(model).examples(model.declaration)


@without_chatter()
def export_torchscript(bundle: Path, path: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        exported = Path(scratch) / path.name  # The name is stored inside, and MONAI Deploy looks for it.
        ckpt_export(filepath=str(exported), **_arguments(bundle))
        with zipfile.ZipFile(exported) as source, replacing(path) as stream, zipfile.ZipFile(stream, "w") as target:
            for entry in source.infolist():
                if not entry.filename.endswith(".debug_pkl"):  # These hold the paths of the source files.
                    target.writestr(entry.filename, source.read(entry))


@without_chatter()
def export_onnx(bundle: Path, path: Path) -> None:
    """One file for all crop sizes, with the inputs `image` and any `covariates`, and the output `pred`."""
    model = find_model(bundle / "models", "single")
    *smaller, inputs = example_inputs(model)
    axes = {name: {0: "batch"} for name in (*inputs, "pred")}
    axes["image"] |= {2: "x", 3: "y", 4: "z"} if smaller else {}
    network = load_config(bundle, INFERENCE)["network_def"]
    # MONAI's exporter takes one input. The tracer is many times quicker than dynamo, and writes no source paths.
    options: dict[str, Any] = {"dynamic_axes": axes, "opset_version": 18, "dynamo": False}
    with torch.no_grad():
        torch.onnx.export(network, (*inputs.values(),), path, input_names=[*inputs], output_names=["pred"], **options)
