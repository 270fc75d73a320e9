"""Deciding whether a run in a folder starts, resumes, is skipped or is refused."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lesionkit.cohort.folds import Split
from lesionkit.errors import UserError, listing
from lesionkit.files import digest, read_json, write_json
from lesionkit.models import RECORD, WEIGHTS
from lesionkit.training.resume import RESUME_FILE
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
        self.earlier = read_json(folder / RUN_FILE) if (folder / RUN_FILE).is_file() else None
        self._progress = (folder / RESUME_FILE, folder / PRETRAINING / RESUME_FILE)
        self.interrupted = bool(self.earlier and not self.earlier["finished"])

    def require_replaceable(self, differences: list[str] | None = None) -> None:
        if not self.overwrite and any((self.folder / name).exists() for name in (WEIGHTS, RECORD)):
            raise UserError(
                f"{self.folder} already holds a finished model{', from another run:' if differences else '.'}"
                f"{listing(differences or [], 8)}\nChoose another --model_dir, or replace it with --overwrite true."
            )

    def is_done(self, identity: Identity, study: str) -> bool:
        """Did this very study finish this fold?"""
        if not self.earlier or self.interrupted or not (self.folder / WEIGHTS).exists():
            return False
        return self.earlier["study"] == study and not any(_differences(self.earlier["identity"], identity))

    def require_startable(self, identity: Identity) -> bool:
        """Raises if starting would lose work unasked. Returns whether it resumes."""
        differences = list(_differences(self.earlier["identity"], identity)) if self.earlier else []
        if self.interrupted and not differences:
            return True
        if self.interrupted and not self.overwrite and any(file.exists() for file in self._progress):
            raise UserError(
                f"{self.folder} holds an interrupted run that differs from this one:{listing(differences, 8)}\n"
                "Give its own command to resume it, choose another --model_dir, or discard it with --overwrite true."
            )
        self.require_replaceable(differences)
        return False

    def begin(self, identity: Identity, study: str) -> None:
        if not self.require_startable(identity):
            self._forget_progress()
        self.earlier = {"format_version": 1, "finished": False, "study": study, "identity": identity}
        write_json(self.folder / RUN_FILE, self.earlier)

    def finish(self) -> None:
        write_json(self.folder / RUN_FILE, {**(self.earlier or {}), "finished": True})
        self._forget_progress()

    def _forget_progress(self) -> None:
        for file in self._progress:
            file.unlink(missing_ok=True)
