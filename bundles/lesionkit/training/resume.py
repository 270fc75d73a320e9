"""Saving and restoring the state of an unfinished run."""

import io
import logging
import pickle
import time
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events

from lesionkit.errors import UserError
from lesionkit.files import replacing
from lesionkit.training import distributed
from lesionkit.training.handlers import diverged
from lesionkit.training.trainer import FastTrainer

logger = logging.getLogger(__name__)

RESUME_FILE = "resume.pt"
RESUME_FORMAT = 1


def save_tensors(path: Path, content: Any) -> None:
    buffer = io.BytesIO()  # Writing straight to the file, torch would hide a full disk behind an error of its own.
    torch.save(content, buffer)
    with replacing(path) as stream:
        stream.write(buffer.getbuffer())


def load_tensors(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
        raise UserError(f"{path} is damaged, or is not a file of weights ({type(error).__name__}).") from None


class SaveResumeState:
    """Save at the end of an epoch, once `seconds` have passed: on a GPU, saving takes as long as an epoch."""

    def __init__(self, folder: str | Path, seconds: float) -> None:
        self.path, self.seconds = Path(folder) / RESUME_FILE, seconds

    def attach(self, trainer: FastTrainer) -> None:
        if not trainer.data_parallel or distributed.rank() == 0:
            self._saved = time.monotonic()
            trainer.add_event_handler(Events.EPOCH_COMPLETED, self)

    def __call__(self, trainer: FastTrainer) -> None:
        # Folds that share a GPU all wait while one of them saves.
        if time.monotonic() - self._saved >= self.seconds * trainer.sharing and not diverged(trainer.history[-1]):
            save_tensors(self.path, {"format_version": RESUME_FORMAT, **trainer.snapshot()})
            self._saved = time.monotonic()


def resume(trainer: FastTrainer, folder: Path) -> bool:
    """Returns whether there was anything to resume."""
    path = folder / RESUME_FILE
    if path.exists():
        snapshot = load_tensors(path)
        if snapshot["format_version"] > RESUME_FORMAT:
            raise UserError(f"{path} was written by a newer lesionkit. Upgrade to resume it.")
        trainer.restore(snapshot)
        logger.info("Resuming after epoch %d.", trainer.state.epoch)
    return path.exists()
