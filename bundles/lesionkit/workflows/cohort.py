"""From a manifest to the prepared cases that a model can be trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lesionkit.cohort.case import Case
from lesionkit.cohort.duplicates import merge_duplicates
from lesionkit.cohort.manifest import read_manifest
from lesionkit.errors import UserError, listing
from lesionkit.findings import warn
from lesionkit.imaging.dataset import CropDataset
from lesionkit.input_profile import Appearance, doubts_within
from lesionkit.models import TrainedModel
from lesionkit.training import distributed
from lesionkit.workflows.config import Config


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


def read_cases(config: Config, check_leaks: bool = True) -> list[Case]:
    columns = config.raw.get("columns")  # Unparsed, as MONAI would turn the "#" of a header into "::".
    return read_manifest(config["manifest"], config["sequences"], config["task"].read_label, check_leaks, columns)


def crop_cases(
    config: Config, cases: Sequence[Case], model: TrainedModel | None = None
) -> tuple[CropDataset, dict[str, str]]:
    """The cases that could be cropped, and what is wrong with each of the others.

    A case's notes also say how it differs from the inputs of `model`, or else from the other cases.
    """
    dataset = config.changed(cases=tuple(cases))["dataset"]
    if distributed.size() > 1:
        distributed.on_every_rank(dataset.subset(cases[distributed.rank() :: distributed.size()]).prepare)
    problems = dataset.prepare()
    sound = [case for case in cases if case.case_id not in problems]
    facts = {case.case_id: dataset.facts[case.case_id] for case in sound}
    if model:
        doubts = {case_id: model.doubts(own) for case_id, own in facts.items()}
    else:
        doubts = doubts_within(config["sequences"], appearances(dataset, sound))
    for flagged, what in (
        ({case_id: own["notes"] for case_id, own in facts.items()}, "were flagged when their scans were prepared"),
        (doubts, f"look unlike {'the training cases' if model else 'the others'}, as wrong or swapped inputs do"),
    ):
        if lines := [f"{case_id}: {'; '.join(notes)}" for case_id, notes in flagged.items() if notes]:
            warn(f"{len(lines)} of {len(sound)} case(s) {what}.", lines)
    for case_id, notes in doubts.items():
        facts[case_id]["notes"] += notes
    return dataset.subset(sound), problems


def appearances(dataset: CropDataset, cases: Sequence[Case]) -> dict[str, Appearance]:
    """A user's own crop transform may measure none."""
    return {case.case_id: found for case in cases if (found := dataset.facts[case.case_id].get("appearance"))}


def with_patients_merged(dataset: CropDataset) -> CropDataset:
    scans, centers = ({one: facts[what] for one, facts in dataset.facts.items()} for what in ("scan", "center"))
    return dataset.subset(merge_duplicates(dataset.data, scans, centers))


def training_cohort(config: Config, cases: Sequence[Case]) -> Cohort:
    task = config["task"]
    unlabelled = {case.case_id: "unlabelled" for case in cases if task.classes and case.label is None}
    if len(unlabelled) == len(cases):
        raise UserError(f"No case has a label. The column label takes: {', '.join(task.classes)}.")
    dataset, problems = crop_cases(config, [case for case in cases if case.case_id not in unlabelled])
    if problems and (not config["skip_bad_cases"] or not dataset.data):
        raise UserError(
            f"{len(problems)} case(s) cannot be used:{by_case(problems, len(problems))}\n"
            "Mend them, or go on without them with --skip_bad_cases true."
        )
    dataset = with_patients_merged(dataset)
    reasons = {case.case_id: why for case in dataset.data if (why := task.exclusion(case, dataset.facts[case.case_id]))}
    return Cohort(dataset, {}).without(unlabelled | problems | reasons)
