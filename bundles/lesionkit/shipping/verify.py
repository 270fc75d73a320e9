"""`lesionkit verify`: the Model Zoo's checks, made with MONAI's own functions."""

import importlib.util
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import lesionkit
import torch
import yaml
from lesionkit.bundle_folders import make_importable
from lesionkit.errors import UserError, user_message
from lesionkit.files import read_json, sha256
from lesionkit.imaging.cache import default_cache_dir
from lesionkit.shipping.contents import require_publishable
from lesionkit.shipping.exports import example_inputs, export_onnx, export_torchscript, without_chatter
from lesionkit.spec.storage import ONNX, TORCHSCRIPT
from lesionkit.workflows.entry import INFERENCE, TRAIN, load_config
from monai.bundle import ConfigWorkflow, verify_metadata, verify_net_in_out
from torch import Tensor

_REQUIRED = ("LICENSE", "docs/README.md", "configs/metadata.json", "configs/inference.json", "models/model.pt")
_TOLERANCE = 1e-3


class Checks:
    """Each check raises if it fails, and returns a reason if it could not be made."""

    def __init__(self, bundle: Path, schema: Path | None, scratch: Path) -> None:
        self.bundle, self.schema_file, self.scratch = bundle, schema, scratch
        self.meta_file = bundle / "configs" / "metadata.json"

    def files(self) -> None:
        if missing := [name for name in (*_REQUIRED, "large_files.yml") if not (self.bundle / name).is_file()]:
            raise UserError(f"missing {', '.join(missing)}. Make the bundle with lesionkit pack and --model_dir")
        for entry in yaml.safe_load((self.bundle / "large_files.yml").read_bytes())["large_files"]:
            if sha256(self.bundle / entry["path"]) != entry["hash_val"]:
                raise UserError(f"{entry['path']} does not have the hash in large_files.yml")
        _require_nothing_else(self.bundle)

    def changelog(self) -> None:
        metadata = read_json(self.meta_file)
        if metadata["version"] not in metadata.get("changelog", {}):
            raise UserError(f"version {metadata['version']} is not in the changelog of metadata.json")

    def schema(self) -> None:
        file = self.schema_file or Path(default_cache_dir()) / Path(read_json(self.meta_file)["schema"]).name
        try:
            verify_metadata(meta_file=str(self.meta_file), filepath=str(file))
        except OSError as error:
            raise UserError(f"the schema could not be downloaded ({error}). Give a copy with --schema") from None

    def shapes(self) -> None:
        config = str(self.bundle / "configs" / INFERENCE)
        verify_net_in_out("network_def", str(self.meta_file), config, "cpu", bundle_root=self.bundle)

    def properties(self) -> None:
        for name, kind in ((TRAIN, "train"), (INFERENCE, "infer")):
            file = str(self.bundle / "configs" / name)
            workflow = ConfigWorkflow(file, logging_file=False, workflow_type=kind, bundle_root=self.bundle)
            workflow.initialize()
            if wrong := workflow.check_properties():
                raise UserError(f"{name} lacks or misnames {', '.join(wrong)}")

    def torchscript(self) -> None:
        export_torchscript(self.bundle, self.scratch / TORCHSCRIPT)
        for path in (self.scratch / TORCHSCRIPT, self.bundle / "models" / TORCHSCRIPT):
            if path.exists():
                self._require_same_output(torch.jit.load(path), path.name)

    def onnx(self) -> str | None:
        if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
            return "onnx and onnxruntime are not installed, and the Zoo does not need them"
        import onnxruntime

        if not (path := self.bundle / "models" / ONNX).exists():
            export_onnx(self.bundle, path := self.scratch / ONNX)
        session = onnxruntime.InferenceSession(path)
        names = [one.name for one in session.get_inputs()]

        def run(*inputs: Tensor) -> Tensor:
            return torch.from_numpy(
                session.run(None, {n: one.numpy() for n, one in zip(names, inputs, strict=True)})[0]
            )

        self._require_same_output(run, ONNX)
        return None

    @cached_property
    def _examples(self) -> list[tuple[list[Tensor], Tensor]]:
        config = load_config(self.bundle, INFERENCE)
        inputs = [list(example.values()) for example in example_inputs(config["model"])]
        return [(given, config["network_def"](*given)) for given in inputs]

    def _require_same_output(self, exported: Callable[..., Tensor], name: str) -> None:
        for inputs, expected in self._examples:
            # A mean, as rounding may swap one near-tied code, which shows in a few voxels of a reconstruction.
            if not (gap := (exported(*inputs) - expected).abs().mean().item()) < _TOLERANCE:
                raise UserError(f"{name} differs from model.pt by {gap:.2g} at {tuple(inputs[0].shape[2:])}")


def _require_nothing_else(bundle: Path) -> None:
    """Python's caches hold the paths of the source files. Merely loading a bundle makes them, so they are removed."""
    for compiled in list(bundle.glob("**/__pycache__/*.pyc")):
        compiled.unlink()
    require_publishable(bundle)


def verify_bundle(bundle: Path, schema: Path | None = None) -> None:
    bundle, schema = bundle.resolve(), schema and schema.resolve()
    for path in filter(None, (bundle / "configs", schema)):
        if not path.exists():
            raise UserError(f"{path} does not exist.")
    if (bundle / "lesionkit").is_dir() and Path(lesionkit.__file__).resolve().parent != bundle / "lesionkit":
        # The bundle's own copy of the library is the one that its users will run.
        options = ["--schema", str(schema)] if schema else []
        command = [sys.executable, "-B", "-m", "lesionkit", "verify", ".", *options]
        if not (status := subprocess.run(command, cwd=bundle, check=False).returncode):
            _require_nothing_else(bundle)  # Its own library may be one that does not look.
        raise SystemExit(status)
    make_importable(bundle)
    failed = []
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad(), without_chatter():
        checks = Checks(bundle, schema, Path(scratch))
        for name in ("files", "changelog", "schema", "shapes", "properties", "torchscript", "onnx"):
            try:
                reason = getattr(checks, name)()
                print(f"skipped  {name}: {reason}" if reason else f"ok       {name}")
            except Exception as error:
                failed.append(name)
                print(f"FAILED   {name}: {user_message(error) or error}")
    if failed:
        raise UserError(f"{bundle.name} failed {len(failed)} check(s): {', '.join(failed)}.")
