"""Deciding whether a run in a folder starts, resumes, is skipped or is refused."""

import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lesionkit.cohort.folds import Split
from lesionkit.errors import Damaged, UserError, listing
from lesionkit.files import digest, read_stored, write_json
from lesionkit.model_files import FORMAT_VERSION, RECORD, WEIGHTS
from lesionkit.models import find_model
from lesionkit.training.resume import RESUME_FILE
from lesionkit.transaction import settle
from lesionkit.workflows.cohort import Cohort
from lesionkit.workflows.config import Config
from lesionkit.workflows.settings import WITHOUT_EFFECT_ON_RESULTS, is_plain

RUN_FILE, PRETRAINING = "run.json", "pretraining"

Identity = dict[str, dict[str, Any]]


def result_settings(config: Config) -> dict[str, Any]:
    """The settings that can change what is learnt or predicted."""
    plain = (
        name for name, value in config.raw.items() if isinstance(value, str | int | float | list) and is_plain(value)
    )
    return {name: config.raw[name] for name in plain if name not in WITHOUT_EFFECT_ON_RESULTS}


def swapped_components(config: Config) -> dict[str, Any]:
    """The parts of training that overlays have replaced, as written."""
    names = config.needs("train", "task", "pretraining") - {*WITHOUT_EFFECT_ON_RESULTS, *result_settings(config)}
    return {name: config.raw[name] for name in sorted(names) if config.raw[name] != config.defaults.get(name)}


def identity_of(config: Config, cohort: Cohort, split: Split, source_weights: list[str]) -> Identity:
    """What must stay the same for a run to resume. Crops count by content, so moved or touched files do not matter."""
    swapped = {name: digest(value) for name, value in swapped_components(config).items()}
    facts = cohort.dataset.facts
    return {
        "setting": result_settings(config),
        "component": swapped | {"source model": digest(source_weights)},
        "case": {
            case.case_id: digest(
                [facts[case.case_id]["checksum"], case.label, case.domain, split.roles[case.patient_id]]
            )
            for case in cohort.cases
        },
    }


def _differences(then: Identity, now: Identity) -> Iterator[str]:
    for kind in now:
        for name in {**then[kind], **now[kind]}:
            before, after = then[kind].get(name), now[kind].get(name)
            if before != after and kind == "setting":
                # A setting that only one of two releases has cannot have been changed by the user.
                if None not in (before, after):
                    yield f"{name} was {before}, and is now {after}"
            elif before != after and kind == "case":
                change = "is new" if not before else "is gone" if not after else "has another crop, label or split"
                yield f"case {name} {change}"
            elif before != after:
                yield f"{name} has changed"


class RunState:
    """The `run.json` in a model's folder. Hold the folder's lock while using it."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self.folder, self.overwrite = folder, overwrite
        self._progress = (folder / RESUME_FILE, folder / PRETRAINING / RESUME_FILE)
        self.earlier = self._read()
        self.interrupted = bool(self.earlier and not self.earlier["finished"])

    def _read(self) -> dict[str, Any] | None:
        settle(self.folder)
        if not (self.folder / RUN_FILE).is_file():
            return None
        way_out = (
            f"Restore it, or delete {self.folder} to train this model afresh, or replace all with --overwrite true."
        )
        try:
            return read_stored(self.folder / RUN_FILE, FORMAT_VERSION, ("finished", "identity"), way_out)
        except Damaged:
            if self.overwrite or not (self._holds_model() or self._holds_progress()):
                return None
            raise

    @property
    def key(self) -> str:
        """What ties `resume.pt` to this run. Format 1 had none."""
        return (self.earlier or {}).get("key", "")

    def _holds_model(self) -> bool:
        return any((self.folder / name).exists() for name in (WEIGHTS, RECORD))

    def _holds_progress(self) -> bool:
        return any(file.exists() for file in self._progress)

    def _changes(self, identity: Identity) -> list[str]:
        return list(_differences(self.earlier["identity"], identity)) if self.earlier else []

    def _lost_its_model(self) -> bool:
        """Whether the model of a finished run is damaged or gone, so that training it again loses nothing."""
        try:
            find_model(self.folder, "single").require_sound()
        except Damaged:
            return True
        except UserError:
            return not all((self.folder / name).exists() for name in (WEIGHTS, RECORD))
        return False

    def require_replaceable(self, differences: list[str] | None = None) -> None:
        if (
            not self.overwrite
            and self._holds_model()
            and not (self.earlier and not differences and self._lost_its_model())
        ):
            raise UserError(
                f"{self.folder} already holds a finished model{', from another run:' if differences else '.'}"
                f"{listing(differences or [], 8)}\nChoose another --model_dir, or replace it with --overwrite true."
            )

    def is_done(self, identity: Identity) -> bool:
        """Did this very run finish, and is its model whole?"""
        if not self.earlier or self.interrupted or self._changes(identity) or self._lost_its_model():
            return False
        found = find_model(self.folder, "single").record["weights_sha256"]
        return self.earlier.get("weights_sha256", found) == found

    def require_startable(self, identity: Identity) -> bool:
        """Raises if starting would lose work unasked. Returns whether it resumes."""
        differences = self._changes(identity)
        if self.interrupted and not differences:
            return True
        if self.interrupted and not self.overwrite and self._holds_progress():
            raise UserError(
                f"{self.folder} holds an interrupted run that differs from this one:{listing(differences, 8)}\n"
                "Give its own command to resume it, choose another --model_dir, or discard it with --overwrite true."
            )
        self.require_replaceable(differences)
        return False

    def begin(self, identity: Identity) -> str:
        """Returns the run's key."""
        if not self.require_startable(identity):
            self._forget_progress()
            self.earlier = {"key": uuid.uuid4().hex}
        self._write(finished=False, identity=identity)
        return self.key

    def finish(self, weights_sha256: str) -> None:
        self._write(finished=True, weights_sha256=weights_sha256)
        self._forget_progress()

    def _write(self, **entries: Any) -> None:
        self.earlier = {**(self.earlier or {}), "format_version": FORMAT_VERSION, **entries}
        write_json(self.folder / RUN_FILE, self.earlier)

    def _forget_progress(self) -> None:
        for file in self._progress:
            file.unlink(missing_ok=True)
