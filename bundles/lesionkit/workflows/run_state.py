"""Deciding whether a run in a folder starts, resumes, is skipped or is refused."""

import uuid
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from lesionkit.cohort.folds import Split
from lesionkit.errors import Damaged, UserError, listing
from lesionkit.files import digest, read_stored, write_json
from lesionkit.learners.gradient.resume import PRETRAINING, RESUME_FILE
from lesionkit.models import find_model
from lesionkit.spec.migration import run_from_format_1
from lesionkit.spec.record import FORMAT_VERSION
from lesionkit.spec.storage import RECORD, WEIGHTS, typed
from lesionkit.transaction import settle
from lesionkit.workflows.cohort import Cohort
from lesionkit.workflows.job import TrainingJob

RUN_FILE = "run.json"


@dataclass(frozen=True)
class Identity:
    """What must stay the same for a run to resume."""

    settings: Mapping[str, Any]
    components: dict[str, str]
    """A hash of each that was replaced. An empty one stands for any."""
    cases: dict[str, list[str]]
    """Hashes of each case by its files and by its crop. One is enough, so neither a better crop nor a file that was
    saved again strands a run."""


@dataclass(frozen=True)
class RunRecord:
    identity: Identity
    finished: bool
    key: str = ""
    """What ties `resume.pt` to this run."""
    weights_sha256: str = ""


def identity_of(job: TrainingJob, cohort: Cohort, split: Split, source_weights: list[str]) -> Identity:
    cases = {}
    for case in cohort.cases:
        facts, cells = cohort.dataset.facts[case.case_id], [case.cells[n] for n in job.declaration.covariate_names]
        said = [case.label, case.domain, split.roles[case.patient_id], *cells]
        cases[case.case_id] = [digest([facts["files"], *said]), digest([facts["checksum"], *said])]
    swapped = {name: digest(value) for name, value in job.recipe.components.items()}
    return Identity(job.recipe.settings, swapped | {"source model": digest(source_weights)}, cases)


def _differences(then: Identity, now: Identity) -> Iterator[str]:
    for name, after in now.settings.items():
        # A setting that only one of two releases has cannot have been changed by the user.
        if (before := then.settings.get(name, after)) != after:
            yield f"{name} was {before}, and is now {after}"
    for name in then.components | now.components:
        if name not in now.components or then.components.get(name) not in ("", now.components[name]):
            yield f"{name} has changed"
    for name in then.cases | now.cases:
        before, after = then.cases.get(name, []), now.cases.get(name, [])
        if set(before).isdisjoint(after):
            change = "is new" if not before else "is gone" if not after else "has other scans, cells or split"
            yield f"case {name} {change}"


class RunState:
    """The `run.json` in a model's folder. Hold the folder's lock while using it."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self.folder, self.overwrite = folder, overwrite
        self._progress = (folder / RESUME_FILE, folder / PRETRAINING / RESUME_FILE)
        self.earlier = self._read()
        self.interrupted = bool(self.earlier and not self.earlier.finished)

    def _read(self) -> RunRecord | None:
        settle(self.folder)
        if not (self.folder / RUN_FILE).is_file():
            return None
        way_out = (
            f"Restore it, or delete {self.folder} to train this model afresh, or replace all with --overwrite true."
        )
        try:
            content = read_stored(self.folder / RUN_FILE, FORMAT_VERSION, ("finished", "identity"), way_out)
            content = run_from_format_1(content) if content["format_version"] == 1 else content
            return typed(RunRecord, content, self.folder / RUN_FILE, way_out)
        except Damaged:
            if self.overwrite or not (self._holds_model() or self._holds_progress()):
                return None
            raise

    def _holds_model(self) -> bool:
        return any((self.folder / name).exists() for name in (WEIGHTS, RECORD))

    def _holds_progress(self) -> bool:
        return any(file.exists() for file in self._progress)

    def _changes(self, identity: Identity) -> list[str]:
        return list(_differences(self.earlier.identity, identity)) if self.earlier else []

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
        found = find_model(self.folder, "single").record.weights_sha256
        return self.earlier.weights_sha256 in ("", found)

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
        if not (resumes := self.require_startable(identity)):
            self._forget_progress()
        key = self.earlier.key if resumes and self.earlier else uuid.uuid4().hex
        self._write(RunRecord(identity, False, key))
        return key

    def finish(self, weights_sha256: str) -> None:
        if self.earlier:
            self._write(replace(self.earlier, finished=True, weights_sha256=weights_sha256))
        self._forget_progress()

    def _write(self, run: RunRecord) -> None:
        self.earlier = run
        write_json(self.folder / RUN_FILE, {"format_version": FORMAT_VERSION, **asdict(run)})

    def _forget_progress(self) -> None:
        for file in self._progress:
            file.unlink(missing_ok=True)
