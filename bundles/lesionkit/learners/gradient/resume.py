"""Saving and restoring the state of an unfinished run."""

import logging
import time
import zipfile
from pathlib import Path
from typing import Any

from ignite.engine import Events
from lesionkit.errors import Damaged, UserError
from lesionkit.files import replacing
from lesionkit.learners.gradient.handlers import diverged
from lesionkit.learners.gradient.trainer import FastTrainer
from lesionkit.tensor_files import load_tensors, serialized

logger = logging.getLogger(__name__)

RESUME_FILE, PRETRAINING = "resume.pt", "pretraining"
RESUME_FORMAT = 1


class SaveResumeState:
    """Save at the end of an epoch, once `seconds` have passed: on a GPU, saving takes as long as an epoch."""

    def __init__(self, folder: str | Path, seconds: float) -> None:
        self.path, self.seconds = Path(folder) / RESUME_FILE, seconds

    def attach(self, trainer: FastTrainer) -> None:
        if trainer.leads:
            self._saved = time.monotonic()
            trainer.add_event_handler(Events.EPOCH_COMPLETED, self)

    def __call__(self, trainer: FastTrainer) -> None:
        if trainer.run_key is None:
            return
        # Folds that share a GPU all wait while one of them saves.
        if time.monotonic() - self._saved >= self.seconds * trainer.sharing and not diverged(trainer.history[-1]):
            with replacing(self.path) as stream:
                stream.write(
                    serialized({"format_version": RESUME_FORMAT, "run": trainer.run_key, **trainer.snapshot()})
                )
            self._saved = time.monotonic()


def resume(trainer: FastTrainer, folder: Path, overwrite: bool) -> bool:
    """Returns whether there was anything to resume. With `overwrite`, a state that cannot be used is passed over."""
    path = folder / RESUME_FILE
    if not path.exists():
        return False
    snapshot = _whole(path)
    if snapshot and snapshot["format_version"] > RESUME_FORMAT:
        raise UserError(f"{path} was written by a newer lesionkit. Upgrade to resume it.")
    if not snapshot or snapshot.get("run", "") != trainer.run_key:
        problem = f"{path} is {'that of another run' if snapshot else 'damaged'}."
        if not overwrite:
            raise Damaged(f"{problem} Restore it from a copy, or start this model afresh with --overwrite true.")
        logger.warning("%s Starting this model afresh.", problem)
        return False
    trainer.restore(snapshot)
    logger.info("Resuming after epoch %d.", trainer.state.epoch)
    return True


def _whole(path: Path) -> dict[str, Any] | None:
    """torch stores a checksum of each tensor, but does not check it."""
    try:
        with zipfile.ZipFile(path) as archive:
            snapshot = None if archive.testzip() else load_tensors(path)
    except (zipfile.BadZipFile, EOFError, ValueError, OSError, NotImplementedError, Damaged):
        return None
    return snapshot if isinstance(snapshot, dict) and "format_version" in snapshot else None
