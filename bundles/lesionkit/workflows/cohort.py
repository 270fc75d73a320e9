"""From a manifest to the prepared cases that a model can be trained on."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from lesionkit.cohort.case import Case
from lesionkit.cohort.duplicates import merge_duplicates
from lesionkit.cohort.groups import grouped
from lesionkit.compute import distributed
from lesionkit.errors import UserError, listing
from lesionkit.findings import warn
from lesionkit.imaging.dataset import CropDataset
from lesionkit.imaging.prepare.step import with_preparation
from lesionkit.models import TrainedModel
from lesionkit.spec.declaration import Declaration
from lesionkit.spec.input_profile import Appearance, doubts_within
from lesionkit.spec.spelling import is_missing
from lesionkit.workflows.job import Job

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cohort:
    dataset: CropDataset
    excluded: Mapping[str, str]
    """The reason for each case of the manifest that is not in `dataset`."""

    @property
    def cases(self) -> Sequence[Case]:
        return self.dataset.data

    def without(self, reasons: Mapping[str, str]) -> "Cohort":
        if reasons:
            warn_of_left_out(reasons)
        kept = (case for case in self.cases if case.case_id not in reasons)
        return Cohort(self.dataset.subset(kept), {**self.excluded, **reasons})


def by_case(messages: Mapping[str, str], limit: int = 20) -> str:
    return listing((f"{case_id}: {message}" for case_id, message in messages.items()), limit)


def warn_of_left_out(reasons: Mapping[str, str]) -> None:
    warn(f"{len(reasons)} case(s) of the manifest were left out.", (f"{name}: {why}" for name, why in reasons.items()))


def crop_cases(
    job: Job, cases: Sequence[Case], model: TrainedModel | None = None
) -> tuple[CropDataset, dict[str, str]]:
    """The cases that could be cropped, and what is wrong with each of the others.

    A case's notes also say how it differs from the inputs of `model`, or else from the other cases.
    """
    problems = _prepare(dataset := job.dataset(cases))
    if not model and len(_skulls(dataset)) > 1 and job.settings.prepare == "auto":
        logger.info("Only some scans show the skull, which could give their class away. It is removed.")
        problems = _prepare(
            dataset := dataset.through(with_preparation(dataset.transform, "auto", False, dataset.cache.folder))
        )
    if not model and len(_skulls(dataset)) > 1:
        with_skull = [case_id for case_id, own in dataset.facts.items() if own["skull"]]
        warn(f"Only {len(with_skull)} of the cases may show the skull, which could give their class away.", with_skull)
    if model:
        problems |= _read_covariates(model.declaration, dataset, [c for c in cases if c.case_id not in problems])
    sound = [case for case in cases if case.case_id not in problems]
    facts = {case.case_id: dataset.facts[case.case_id] for case in sound}
    if changed := sum(bool(own.get("changes")) for own in facts.values()):
        logger.info(
            "%d of %d case(s) were registered, or had the skull removed. The run id check shows how.",
            changed,
            len(sound),
        )
    if model:
        doubts = {case_id: model.doubts(own) for case_id, own in facts.items()}
    else:
        doubts = doubts_within(job.declaration.sequences, appearances(dataset, sound))
    for flagged, what in (
        ({case_id: own["notes"] for case_id, own in facts.items()}, "were flagged when they were prepared"),
        (doubts, f"look unlike {'the training cases' if model else 'the others'}, as wrong or swapped inputs do"),
    ):
        if lines := [f"{case_id}: {'; '.join(notes)}" for case_id, notes in flagged.items() if notes]:
            warn(f"{len(lines)} of {len(sound)} case(s) {what}.", lines)
    for case_id, notes in doubts.items():
        facts[case_id]["notes"] += notes
    return dataset.subset(sound), problems


def _prepare(dataset: CropDataset) -> dict[str, str]:
    if distributed.size() > 1:
        distributed.on_every_rank(dataset.subset(dataset.data[distributed.rank() :: distributed.size()]).prepare)
    return dataset.prepare()


def _skulls(dataset: CropDataset) -> set[bool]:
    """Whether the prepared cases show the skull: both answers for a mixed cohort, and none for another organ."""
    return {facts["skull"] for facts in dataset.facts.values() if "skull" in facts}


def _read_covariates(declaration: Declaration, dataset: CropDataset, cases: Sequence[Case]) -> dict[str, str]:
    """Adds to each case's notes, and returns what is wrong with those that the model cannot take."""
    problems = {}
    for case in cases:
        try:
            dataset.facts[case.case_id]["notes"] += declaration.remarks(case.cells)
        except UserError as error:
            problems[case.case_id] = str(error)
    return problems


def declared(job: Job, cases: Sequence[Case]) -> Declaration:
    """The job's declaration, with its covariates' kinds settled. A faulty cell is refused before any scan is read."""
    declaration, problems = job.declaration.of_cohort([case.cells for case in cases]), {}
    for case in cases:
        try:
            declaration.values(case.cells)
        except UserError as error:
            problems[case.case_id] = str(error)
    if problems:
        raise UserError(f"{len(problems)} case(s) have a covariate that cannot be read:{by_case(problems)}")
    grouped(cases, job.settings.groups)
    for one in declaration.covariates:
        if blank := [case.case_id for case in cases if is_missing(case.cells[one.name])]:
            warn(f"{one.name} is blank in {len(blank)} case(s), where the training cases' average stands in.", blank)
    return declaration


def appearances(dataset: CropDataset, cases: Sequence[Case]) -> dict[str, Appearance]:
    """A user's own crop transform may measure none."""
    return {case.case_id: found for case in cases if (found := dataset.facts[case.case_id].get("appearance"))}


def with_patients_merged(dataset: CropDataset) -> CropDataset:
    scans = {case_id: facts["scan"] for case_id, facts in dataset.facts.items()}
    centers = {case_id: facts["center"] for case_id, facts in dataset.facts.items()}
    return dataset.subset(merge_duplicates(dataset.data, scans, centers))


def training_cohort(job: Job, cases: Sequence[Case]) -> Cohort:
    task = job.task
    unlabelled = {case.case_id: "unlabelled" for case in cases if task.classes and case.label is None}
    if len(unlabelled) == len(cases):
        raise UserError(f"No case has a label. The column label takes: {', '.join(task.classes)}.")
    labelled = [case for case in cases if case.case_id not in unlabelled]
    declaration = declared(job, labelled)
    dataset, problems = crop_cases(job, labelled)
    if problems and (not job.settings.skip_bad_cases or not dataset.data):
        raise UserError(
            f"{len(problems)} case(s) cannot be used:{by_case(problems, len(problems))}\n"
            "Mend them, or go on without them with --skip_bad_cases true."
        )
    skulls = _skulls(dataset)
    declaration = replace(declaration, skull=skulls.pop() if len(skulls) == 1 else None)
    dataset = with_patients_merged(dataset.subset(dataset.data, declaration))
    reasons = {case.case_id: why for case in dataset.data if (why := task.exclusion(case, dataset.facts[case.case_id]))}
    return Cohort(dataset, {}).without(unlabelled | problems | reasons)
