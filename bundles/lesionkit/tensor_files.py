"""Tensors to and from files."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch
from lesionkit.errors import Damaged


def serialized(content: Any) -> memoryview:
    """Writing straight to a file, torch would hide a full disk behind an error of its own."""
    buffer = io.BytesIO()
    torch.save(content, buffer)
    return buffer.getbuffer()


def load_tensors(path: Path, mapped: bool = False) -> Any:
    """`mapped` tensors are views of the file: copy them, and do not keep them."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
        raise Damaged(f"{path} is damaged, or is not a file of weights ({type(error).__name__}).") from None
