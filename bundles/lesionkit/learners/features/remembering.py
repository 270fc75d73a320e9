"""Keeping the encoder's work on disk, so that each lesion is encoded once for all folds and studies."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from isal import isal_zlib
from lesionkit.imaging.cache_folder import entry_path, mark_used, store
from lesionkit.networks import feature_network, slice_encoder
from lesionkit.networks.feature_network import FeatureNetwork
from torch import Tensor

_CODE = b"".join(Path(str(module.__file__)).read_bytes() for module in (feature_network, slice_encoder))


class Remembering(FeatureNetwork):
    """An entry is named after the image, the encoder's weights and the code, and starts with its own checksum."""

    def __init__(self, folder: Path, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.folder = folder

    def described(self, image: Tensor) -> Tensor:
        if self.encoder is None:
            return super().described(image)
        return torch.stack([self._of_one(one, self.encoder.fingerprint) for one in image]).to(image.device)

    def _of_one(self, image: Tensor, fingerprint: str) -> Tensor:
        name = hashlib.sha256(_CODE + fingerprint.encode() + image.half().cpu().numpy().tobytes()).hexdigest()
        entry = entry_path(self.folder, name, ".features")
        with suppress(FileNotFoundError):
            content = entry.read_bytes()
            if content[4:] and content[:4] == _checksum(content[4:]):
                mark_used(entry)
                return torch.frombuffer(bytearray(content[4:]), dtype=torch.float32)
        features = super().described(image[None])[0].cpu()
        store(entry, _checksum(content := features.numpy().tobytes()), content)
        return features


def _checksum(content: bytes) -> bytes:
    return isal_zlib.crc32(content).to_bytes(4, "little")
