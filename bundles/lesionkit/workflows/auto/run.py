"""The run id `auto`: plan, fit the candidates, choose in each split, and store the choices as one study."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import cast

from lesionkit.cohort.case import Case
from lesionkit.errors import UserError
from lesionkit.files import exclusive
from lesionkit.findings import collecting, warn
from lesionkit.imaging.features.both import margin_for
from lesionkit.imaging.prepare.step import with_preparation
from lesionkit.learners.combined import CombiningLearner
from lesionkit.learners.features.learner import FeatureLearner
from lesionkit.models import find_model
from lesionkit.spec.names import build
from lesionkit.workflows.assembly import Assembly
from lesionkit.workflows.auto.candidates import CANDIDATES, NetworkSize, features_job, network_folder, network_stages
from lesionkit.workflows.auto.choice import judged
from lesionkit.workflows.auto.plan import AutoPlan, plan_for
from lesionkit.workflows.cohort import training_cohort
from lesionkit.workflows.config import Config
from lesionkit.workflows.entry import run_id
from lesionkit.workflows.fitting import Fit
from lesionkit.workflows.job import TrainingJob
from lesionkit.workflows.sources import FineTuning
from lesionkit.workflows.studies import cross_validate, fold_parts
from lesionkit.workflows.training import hold_folders

logger = logging.getLogger(__name__)


@run_id(lambda assembly: assembly.config)
def auto(config: Config) -> None:
    deadline, job = time.monotonic() + 60 * config["minutes"], features_job(config)
    cases, home = job.read_cases(True), job.settings.model_dir
    with exclusive(home / CANDIDATES):
        with ExitStack() as stack:
            hold_folders(job, cases, stack)
            plan = plan_for(config, job, cases, deadline - time.monotonic())
            if plan.network and plan.shares is None:
                plan = _with_choice(config, job, cases, plan, plan.network, deadline).saved(home)
        if plan.setback:
            warn("The network that was planned is not among the candidates.", [plan.setback])
        if plan.shares and any(plan.shares.values()):
            job = _combining(config, plan.shares)
        choice = {"plan": plan.text, "network_share": plan.shares or {}}
        cross_validate(replace(job, forecasts=False, candidates=plan.candidates, choice=choice))


def _with_choice(
    config: Config, job: TrainingJob, cases: Sequence[Case], plan: AutoPlan, size: NetworkSize, deadline: float
) -> AutoPlan:
    parts = fold_parts(job, cases, training_cohort(job, cases))[1]
    features = [Fit(job, own, split, part, job.settings.model_dir / part) for part, (own, split) in parts.items()]
    # Encoding comes first, so that a network that overruns cannot take its time.
    cast(FeatureLearner, job.learner).encode(features[0].cohort.dataset)
    try:
        for stage, own in network_stages(config, size).items():
            logger.info("Candidate: %s.", stage.replace("stage1", "the network's stage 1"))
            candidate = replace(Assembly(own).training_job("fold"), forecasts=False)
            candidate.learner.deadline = deadline - plan.finishing_seconds
            with collecting():  # Its warnings are of its own results, in its own folder.
                networks = cross_validate(candidate)
        shares, scores = judged(features, networks)
    except UserError as error:
        return replace(plan, shares={}, setback=str(error))
    logger.info("The network's share in each fold: %s.", ", ".join(f"{share:g}" for share in shares.values()))
    return replace(plan, shares=shares, candidates=scores)


def _combining(config: Config, shares: Mapping[str, float]) -> TrainingJob:
    """The job of `features`, on an input that also holds the network's crop."""
    job, folder = features_job(config), network_folder(config)
    model, (load, features) = find_model(folder, "folds"), job.recipe.preprocessing["transforms"]
    network = model.record.preprocessing["transforms"][1:]
    margin = margin_for(build(network[0], job.settings.bundle_name).boxes[0])
    both = {"_name_": "both_crops", "network": network, "features": features}
    spec = job.recipe.preprocessing | {"transforms": [load, both | {"margin": margin}]}
    own = job.settings
    steps = with_preparation(build(spec, own.bundle_name), own.prepare, job.declaration.skull, own.cache_dir)
    return replace(
        job,
        dataset=lambda cases: job.dataset(cases).through(steps),
        recipe=replace(job.recipe, preprocessing=spec),
        learner=CombiningLearner(cast(FeatureLearner, job.learner), folder, shares, margin),
        sources=[FineTuning(folder).for_run("fold")],
    )
