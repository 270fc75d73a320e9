"""From a manifest to the prepared cases that a model can be trained on."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lesionkit.cohort.case import Case
from lesionkit.cohort.duplicates import merge_duplicates
from lesionkit.cohort.manifest import read_manifest
from lesionkit.errors import UserError, listing
from lesionkit.imaging.dataset import CropDataset
from lesionkit.training import distributed
from lesionkit.workflows.config import Config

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
            logger.warning("Leaving out %d case(s):%s", len(reasons), by_case(reasons))
        kept = (case for case in self.cases if case.case_id not in reasons)
        return Cohort(self.dataset.subset(kept), {**self.excluded, **reasons})


def by_case(messages: Mapping[str, str], limit: int = 20) -> str:
    return listing((f"{case_id}: {message}" for case_id, message in messages.items()), limit)


def read_cases(config: Config, check_leaks: bool = True) -> list[Case]:
    return read_manifest(config["manifest"], config["sequences"], config["task"].read_label, check_leaks)


def crop_cases(config: Config, cases: Sequence[Case]) -> tuple[CropDataset, dict[str, str]]:
    """The cases that could be cropped, and what is wrong with each of the others."""
    dataset = config.changed(cases=tuple(cases))["dataset"]
    if distributed.size() > 1:
        distributed.on_every_rank(dataset.subset(cases[distributed.rank() :: distributed.size()]).prepare)
    problems = dataset.prepare()
    sound = [case for case in cases if case.case_id not in problems]
    if notes := {case.case_id: "; ".join(found) for case in sound if (found := dataset.facts[case.case_id]["notes"])}:
        logger.warning("%d case(s) have warnings:%s", len(notes), by_case(notes, 10))
    return dataset.subset(sound), problems


def training_cohort(config: Config) -> Cohort:
    task, cases = config["task"], read_cases(config)
    unlabelled = {case.case_id: "unlabelled" for case in cases if task.classes and case.label is None}
    if len(unlabelled) == len(cases):
        raise UserError(f"No case has a label. The column label takes: {', '.join(task.classes)}.")
    dataset, problems = crop_cases(config, [case for case in cases if case.case_id not in unlabelled])
    if problems and (not config["skip_bad_cases"] or not dataset.data):
        raise UserError(
            f"{len(problems)} case(s) cannot be used:{by_case(problems, len(problems))}\n"
            "Mend them, or go on without them with --skip_bad_cases true."
        )
    scans = {case.case_id: dataset.facts[case.case_id]["scan"] for case in dataset.data}
    dataset = dataset.subset(merge_duplicates(dataset.data, scans))
    reasons = {case.case_id: why for case in dataset.data if (why := task.exclusion(case, dataset.facts[case.case_id]))}
    return Cohort(dataset, {}).without(unlabelled | problems | reasons)
