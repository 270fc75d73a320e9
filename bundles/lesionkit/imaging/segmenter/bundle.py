"""Running someone else's segmentation bundle on an image in memory."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lesionkit.errors import UserError
from lesionkit.tensor_files import load_tensors
from monai.bundle import ConfigParser
from monai.data import MetaTensor
from monai.transforms import Compose, Spacingd, Transposed

_ON_FILES = re.compile(r"LoadImage|SaveImage|Invert")
"""The image is in memory, and the answer's affine says where it lies, so nothing is read, written or turned back."""


def bundle_files(folder: Path) -> tuple[Path, Path]:
    """Its inference config and its weights."""
    configs = [path for end in ("json", "yaml", "yml") if (path := folder / f"configs/inference.{end}").is_file()]
    if not configs:
        raise UserError(f"The segmenter {folder} has no configs/inference.json.")
    if not (weights := folder / "models" / "model.pt").is_file():
        raise UserError(f"The segmenter has no weights at {weights}. `python -m monai.bundle download` fetches them.")
    return configs[0], weights


class SegmentationBundle:
    """Its own preprocessing, network, inferer and postprocessing.

    `monai.bundle.load` is not used, as it answers weights that do not fit with random ones.
    """

    def __init__(self, folder: Path, device: torch.device) -> None:
        config, weights = bundle_files(folder)
        self.device = device
        try:
            with _own_scripts(folder):
                parser = ConfigParser(ConfigParser.load_config_file(config))
                parser.update({"bundle_root": str(folder), "device": device})
                _switch_off_file_steps(parser.get())
                self.network, self.inferer, self.preprocessing, self.postprocessing = (
                    parser.get_parsed_content(name)
                    for name in ("network_def", "inferer", "preprocessing", "postprocessing")
                )
        except Exception as error:  # Its config may run any code.
            raise UserError(f"The segmenter's {config} cannot be built: {_cause(error)}") from None
        if _has(self.preprocessing, Transposed) and not _has(self.postprocessing, Transposed):
            raise UserError(
                f"The segmenter's {config} swaps axes with Transposed, which the affine does not follow, so its masks "
                "would lie in the wrong place. Use Orientationd, or swap them back with Transposed in postprocessing."
            )
        _load_strictly(self.network, weights)
        self.network.to(device).eval()

    @property
    def resamples(self) -> bool:
        return _has(self.preprocessing, Spacingd)

    @torch.no_grad()
    def __call__(self, image: MetaTensor) -> MetaTensor:
        """Channels first, on the grid that its preprocessing chose."""
        try:
            data = self.preprocessing({"image": image})
            logits = self.inferer(data["image"].as_tensor()[None].to(self.device), self.network)[0].float().cpu()
            if logits.shape[1:] != data["image"].shape[1:] or not logits.isfinite().all():
                raise ValueError("its output is not a finite map of the size of its input")
            return self.postprocessing(data | {"pred": MetaTensor(logits, affine=data["image"].affine)})["pred"]
        except Exception as error:
            raise UserError(f"the segmenter failed: {_cause(error)}") from None


def _has(steps: Any, kind: type) -> bool:
    return any(isinstance(step, kind) for step in Compose([steps]).flatten().transforms)


def _switch_off_file_steps(content: Any) -> None:
    if isinstance(content, dict) and _ON_FILES.search(str(content.get("_target_", ""))):
        content.clear()
        content.update({"_target_": "Compose", "transforms": []})
    for inner in content.values() if isinstance(content, dict) else content if isinstance(content, list) else ():
        _switch_off_file_steps(inner)


def _load_strictly(network: torch.nn.Module, path: Path) -> None:
    state = load_tensors(path)
    if isinstance(state, Mapping):  # Ignite's checkpoints hold the weights beside other things.
        state = next((state[key] for key in ("model", "state_dict") if isinstance(state.get(key), Mapping)), state)
    try:
        network.load_state_dict(state, strict=True)
    except (RuntimeError, TypeError) as error:
        raise UserError(f"{path} does not fit the segmenter's network_def: {_cause(error)}") from None


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


@contextmanager
def _own_scripts(folder: Path) -> Iterator[None]:
    """Every bundle calls its code `scripts`, so ours stands aside while this one's is imported."""

    def taken_out() -> dict[str, Any]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "scripts"}

    ours = taken_out()
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        taken_out()
        sys.modules.update(ours)
