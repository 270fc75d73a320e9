"""What `auto` will fit. It is stored, so that a run resumes with the same plan on a faster or a slower day."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from lesionkit.cohort.case import Case
from lesionkit.cohort.folds import patient_counts
from lesionkit.errors import UserError
from lesionkit.files import digest, read_stored, write_json
from lesionkit.learners.gradient.learner import GradientLearner
from lesionkit.spec.migration import SETTINGS_AFTER_0_2
from lesionkit.spec.record import FORMAT_VERSION
from lesionkit.spec.storage import ENSEMBLE, typed
from lesionkit.workflows.assembly import Assembly
from lesionkit.workflows.auto.candidates import NetworkSize, network_stages
from lesionkit.workflows.config import Config
from lesionkit.workflows.forecast import duration_in_words, forecast
from lesionkit.workflows.job import TrainingJob
from lesionkit.workflows.recipe import result_settings, swapped_components
from lesionkit.workflows.splits import fold_count

logger = logging.getLogger(__name__)

PLAN_FILE = "auto.json"
PATIENTS_FOR_A_NETWORK = 15
_PLANNED_SHARE = 0.6  # Of the time, as a machine's speed wanders.
_LEAST_SHARE_OF_EPOCHS = 0.3
_WAY_OUT = "Choose another --model_dir, or replace it with --overwrite true."


@dataclass(frozen=True)
class AutoPlan:
    asked: str
    """A hash of the settings and the cases."""
    text: str
    finishing_seconds: float
    network: NetworkSize | None = None
    shares: Mapping[str, float] | None = None
    """The network's share in each part, once that is chosen."""
    candidates: Mapping[str, Any] = field(default_factory=dict)
    setback: str = ""
    """Why a network that was planned is not among them."""

    def saved(self, folder: Path) -> "AutoPlan":
        write_json(folder / PLAN_FILE, {"format_version": FORMAT_VERSION, **asdict(self)})
        return self


def plan_for(config: Config, job: TrainingJob, cases: Sequence[Case], seconds: float) -> AutoPlan:
    """The stored plan, or else a new one. `job` is that of `features`."""
    folder = job.settings.model_dir
    rows = sorted([case.case_id, case.patient_id, case.label or "", str(case.fold), str(case.split)] for case in cases)
    unchanged = [name for name in SETTINGS_AFTER_0_2 if not config.is_changed(name)]
    settings = {name: value for name, value in result_settings(config).items() if name not in unchanged}
    asked = digest([settings, swapped_components(config), rows])
    if not job.settings.overwrite and (folder / PLAN_FILE).is_file():
        content = read_stored(folder / PLAN_FILE, FORMAT_VERSION, ("asked",), _WAY_OUT)
        if (earlier := typed(AutoPlan, content, folder / PLAN_FILE, _WAY_OUT)).asked == asked:
            logger.info("Keeping to the earlier plan: %s", earlier.text)
            return earlier
    if not job.settings.overwrite and any(folder.glob(f"**/{ENSEMBLE}")):
        raise UserError(f"{folder} holds a study with other settings or cases. {_WAY_OUT}")
    plan = _new_plan(config, job, cases, seconds, asked)
    logger.info("Plan: %s", plan.text)
    return plan.saved(folder)


def _new_plan(config: Config, job: TrainingJob, cases: Sequence[Case], seconds: float, asked: str) -> AutoPlan:
    folds = fold_count(job, cases)

    def seconds_of(one: TrainingJob) -> float:
        return forecast(one, cases, folds, 1 - 1 / folds).seconds

    features = seconds_of(job)
    finishing = 20 + 0.3 * len(cases)  # Choosing, preparing both crops as one, and the report.
    alone = AutoPlan(asked, f"features, in about {duration_in_words(features)}.", finishing)
    counts = patient_counts(cases)
    if not isinstance(config["learner"], GradientLearner):
        return alone
    if min(counts[name] for name in job.declaration.classes) < PATIENTS_FOR_A_NETWORK:
        return replace(alone, text=f"{alone.text} A network needs {PATIENTS_FOR_A_NETWORK} patients of each class.")
    room, notes = _PLANNED_SHARE * seconds - features - finishing, ""
    for size in (NetworkSize(), NetworkSize(tiny=True)) if room > 0 else ():
        name, stages = "the tiny network" if size.tiny else "the network", network_stages(config, size)
        try:
            whole = sum(seconds_of(Assembly(stage).trial_job()) for stage in stages.values())
        except UserError as error:
            return replace(alone, text=f"{alone.text} The network cannot be used: {error}")
        if (share := min(room / max(whole, 1), 1)) >= _LEAST_SHARE_OF_EPOCHS:
            epochs = {stage: max(int(own["epochs"] * share), 1) for stage, own in stages.items()}
            first = f", after {epochs['stage1']} of its stage 1" if "stage1" in epochs else ""
            total = duration_in_words(features + whole * share + finishing)
            text = f"features, and {name} for {epochs['network']} epochs{first}, in about {total}.{notes}"
            return replace(alone, text=text, network=replace(size, epochs=epochs))
        which = name.capitalize() + ("" if size.tiny else " at its full size")
        notes += f" {which} would take {duration_in_words(whole)}."
    return replace(alone, text=alone.text + (notes or " That leaves no time for a network."))
