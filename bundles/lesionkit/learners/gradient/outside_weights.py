"""Weights that lesionkit did not train: a file, or a model on Hugging Face."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lesionkit.errors import UserError
from lesionkit.files import sha256
from lesionkit.findings import warn
from lesionkit.learners.features.pretrained import HUB_WEIGHTS, download
from lesionkit.learners.gradient.inflation import load_outside
from lesionkit.networks.fusion import image_network
from lesionkit.networks.head import find_head
from lesionkit.spec.declaration import Declaration
from lesionkit.tensor_files import load_tensors
from torch import Tensor, nn

HUB = "hf:"
_PHOTOGRAPHS = ("hf:timm/", "hf:facebook/dino")  # Publishers of models that saw no patient's scans.


@dataclass(frozen=True)
class OutsideWeights:
    file: Path
    name: str
    """`hf:NAME`, or "a file". It may be published, so it is never a path."""
    sha256: str

    @classmethod
    def find(cls, given: str | Path) -> "OutsideWeights":
        if str(given).startswith(HUB):
            way_out = f"On another computer, download its {HUB_WEIGHTS}, and give that file as --initial_model."
            file = download(str(given).removeprefix(HUB), HUB_WEIGHTS, f"The initial model {given}", way_out)
            return cls(file, str(given), sha256(file))
        if not (file := Path(given)).is_file():
            raise UserError(f"The initial model is missing: there is no file {file}.")
        return cls(file, "a file", sha256(file))

    @property
    def saw_no_patients(self) -> bool:
        return self.name.startswith(_PHOTOGRAPHS)

    def load_into(self, network: nn.Module, declaration: Declaration, image: Tensor) -> None:
        """`declaration` describes `network`, and `image` is one crop that it takes."""
        encoder = image_network(network)
        load_outside(encoder, self.tensors(), find_head(encoder, image) if declaration.classes else None)
        if not self.saw_no_patients:
            warn(
                "We cannot tell which patients the initial weights were trained on. "
                "If any of them is a test patient here, the scores are too good."
            )

    def tensors(self) -> dict[str, Tensor]:
        """By their dotted names, which include those of wrappers such as `state_dict`."""
        from safetensors import SafetensorError
        from safetensors.torch import load_file

        try:
            return _flattened(load_file(self.file) if self.file.suffix == ".safetensors" else load_tensors(self.file))
        except (SafetensorError, UserError, LookupError, ValueError):
            raise UserError(
                f"{self.file} is damaged, or holds more than weights. Reading Python objects could run code, so "
                "save the weights alone: torch.save(network.state_dict(), FILE)."
            ) from None


def _flattened(content: Any, prefix: str = "") -> dict[str, Tensor]:
    if isinstance(content, Tensor):
        return {prefix.removesuffix("."): content.float()}
    inner = content.items() if isinstance(content, Mapping) else ()
    return {name: tensor for key, value in inner for name, tensor in _flattened(value, f"{prefix}{key}.").items()}
