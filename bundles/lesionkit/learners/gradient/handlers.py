"""Handlers for `FastTrainer`. They act at the end of an epoch, in the order of the config's list."""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median_low

from ignite.engine import Events
from lesionkit.cohort.folds import patient_counts
from lesionkit.compute.evaluator import CropEvaluator
from lesionkit.learners.gradient.trainer import FastTrainer
from tqdm import tqdm

logger = logging.getLogger(__name__)

PATIENTS_TO_CHOOSE_BY = 5
_SILENCE_SECONDS = 30


class Validate:
    """Validate every `interval` epochs and after the last, and add the metrics to the epoch's record."""

    def __init__(self, validator: CropEvaluator, interval: int = 1) -> None:
        self.validator, self.interval = validator, interval

    def attach(self, trainer: FastTrainer) -> None:
        loader = self.validator.data_loader
        patients = patient_counts(loader.dataset.data)
        trainer.too_few_to_choose = any(patients[name] < PATIENTS_TO_CHOOSE_BY for name in loader.classes)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self)

    def __call__(self, trainer: FastTrainer) -> None:
        epoch = trainer.state.epoch
        if epoch % self.interval == 0 or epoch == trainer.state.max_epochs:
            self.validator.run(epoch)
            metrics = self.validator.state.metrics.items()
            trainer.history[-1].update(
                {f"val_{name}": value for name, value in metrics if isinstance(value, int | float)}
            )


class KeepBest:
    """Keep the best epoch's weights in memory, and stop the run if the loss is no longer a number.

    `by` names validation metrics, first the one that counts most. A leading "-" means that lower is better.
    Where validation has too few patients of a class, the best epoch would be a lucky one, and the latest is kept.
    """

    def __init__(self, by: Sequence[str]) -> None:
        self.by = [(f"val_{name.lstrip('-')}", -1 if name.startswith("-") else 1) for name in by]

    def attach(self, trainer: FastTrainer) -> None:
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self)

    def _merit(self, record: dict[str, float]) -> list[float]:
        return [-math.inf if math.isnan(record[name]) else sign * record[name] for name, sign in self.by]

    def __call__(self, trainer: FastTrainer) -> None:
        record = trainer.history[-1]
        if diverged(record):
            trainer.terminate()
        elif self.by[0][0] in record and (
            not trainer.best or trainer.too_few_to_choose or self._merit(record) > self._merit(trainer.best)
        ):
            trainer.best = dict(record)
            trainer.best_weights = {name: value.clone() for name, value in trainer.network.state_dict().items()}


def diverged(record: dict[str, float]) -> bool:
    return not all(math.isfinite(value) for name, value in record.items() if name.endswith("loss"))


class ShowProgress:
    """A bar for the updates, and a line for each epoch with its figures and the time left. Without a terminal,
    a slow epoch has lines of its own.
    """

    def __init__(self, name: str = "") -> None:
        self.name = name

    def attach(self, trainer: FastTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._start)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._tick)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._report)
        trainer.add_event_handler(Events.COMPLETED, self._close)

    def _start(self, trainer: FastTrainer) -> None:
        self._clock = self._spoke = time.perf_counter()
        self._updates = 0
        hidden = None if trainer.leads else True  # None hides the bar where the output is not a terminal.
        self._bar = tqdm(
            desc=self.name,
            total=trainer.updates,
            initial=trainer.state.iteration - trainer.first_update,
            leave=False,
            disable=hidden,
        )

    def _tick(self, trainer: FastTrainer) -> None:
        self._bar.update()
        self._updates += 1
        if (now := time.perf_counter()) > self._spoke + _SILENCE_SECONDS and self._bar.disable and trainer.leads:
            self._spoke, length = now, len(trainer.data_loader)
            left = self._left(trainer, (now - self._clock) / self._updates * length, 1 - self._updates / length)
            place = (trainer.state.epoch, trainer.state.max_epochs, self._updates, length)
            logger.info("%s  Epoch %d/%d, update %d/%d  %s left", self.name, *place, left)

    def _left(self, trainer: FastTrainer, epoch_seconds: float, of_this_epoch: float = 0.0) -> str:
        """Of the whole study."""
        state, later = trainer.state, trainer.later_models // trainer.sharing
        return tqdm.format_interval(epoch_seconds * (state.max_epochs * (1 + later) - state.epoch + of_this_epoch))

    def _close(self) -> None:
        self._bar.close()

    def _report(self, trainer: FastTrainer) -> None:
        record, state = trainer.history[-1], trainer.state
        now = time.perf_counter()
        record["seconds"], self._clock = now - self._clock, now
        self._spoke, self._updates = now, 0
        usual = median_low(past["seconds"] for past in trainer.history[-5:])
        rate = len(trainer.data_loader.dataset) / record["seconds"]
        figures = "  ".join(
            f"{name} {value:.4g}" for name, value in record.items() if name.startswith(("train", "val"))
        )
        if trainer.leads:
            with tqdm.external_write_mode():
                logger.info(
                    "%sEpoch %d/%d  %s  %s crops/s  %s left",
                    f"{self.name}  " if self.name else "",
                    state.epoch,
                    state.max_epochs,
                    figures,
                    format(rate, ".0f" if rate >= 10 else ".2g"),
                    self._left(trainer, usual),
                )


class LogToTensorBoard:
    def __init__(self, log_dir: str | Path) -> None:
        self.log_dir = log_dir

    def attach(self, trainer: FastTrainer) -> None:
        if trainer.leads:
            trainer.add_event_handler(Events.STARTED, self._open)
            trainer.add_event_handler(Events.EPOCH_COMPLETED, self._log)
            trainer.add_event_handler(Events.COMPLETED, self._close)

    def _open(self, trainer: FastTrainer) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._writer = SummaryWriter(str(self.log_dir), purge_step=trainer.state.epoch + 1, flush_secs=10)

    def _log(self, trainer: FastTrainer) -> None:
        for name, value in trainer.history[-1].items():
            if name != "epoch":
                self._writer.add_scalar(
                    name.replace("train_", "train/").replace("val_", "val/"), value, trainer.state.epoch
                )

    def _close(self) -> None:
        self._writer.close()
