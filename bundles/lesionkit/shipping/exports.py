"""TorchScript and ONNX, through MONAI's own exporters."""

import logging
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from monai.bundle import ckpt_export, onnx_export

from lesionkit.files import replacing
from lesionkit.model_files import WEIGHTS
from lesionkit.models import find_model
from lesionkit.shipping.description import ModelInput


@contextmanager
def quietly() -> Iterator[None]:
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
        "bundle_root": bundle,
        "ckpt_file": str(bundle / "models" / WEIGHTS),
        "config_file": str(bundle / "configs" / "inference.json"),
        "meta_file": str(bundle / "configs" / "metadata.json"),
    }


def input_shapes(bundle: Path) -> list[tuple[int, ...]]:
    """(1, channels, x, y, z) for each crop size that the model was trained on."""
    return ModelInput.of(find_model(bundle / "models", "single")).shapes


@quietly()
def export_torchscript(bundle: Path, path: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        exported = Path(scratch) / path.name  # The name is stored inside, and MONAI Deploy looks for it.
        ckpt_export(filepath=str(exported), **_arguments(bundle))
        with zipfile.ZipFile(exported) as source, replacing(path) as stream, zipfile.ZipFile(stream, "w") as target:
            for entry in source.infolist():
                if not entry.filename.endswith(".debug_pkl"):  # These hold the paths of the source files.
                    target.writestr(entry.filename, source.read(entry))


@quietly()
def export_onnx(bundle: Path, path: Path) -> None:
    """One file for all crop sizes, with the input `image` and the output `pred`."""
    shapes = input_shapes(bundle)
    axes = {0: "batch"} | ({2: "x", 3: "y", 4: "z"} if len(shapes) > 1 else {})
    options = {
        "input_names": ["image"],
        "output_names": ["pred"],
        "dynamic_axes": {"image": axes, "pred": {0: "batch"}},
        "opset_version": 18,
        "dynamo": False,  # The tracer is many times quicker, and writes no source paths into the file.
    }
    onnx_export(
        filepath=str(path), use_trace=True, input_shape=shapes[-1], converter_kwargs=options, **_arguments(bundle)
    )
