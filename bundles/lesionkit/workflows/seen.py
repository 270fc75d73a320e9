"""Which cases a model has seen before, in training or validation."""

from lesionkit.cohort.patients import look_up
from lesionkit.models import TrainedModel
from lesionkit.workflows.cohort import Cohort


def seen_cases(model: TrainedModel, cohort: Cohort) -> list[str]:
    """The cases of each patient whom the model knows by id, or by any one scan."""
    known, scans, facts = dict.fromkeys(model.seen("patients"), True), model.seen("scans"), cohort.dataset.facts
    patients = {
        case.patient_id
        for case in cohort.cases
        if facts[case.case_id]["scan"] in scans or look_up(known, case.patient_id)
    }
    return [case.case_id for case in cohort.cases if case.patient_id in patients]


def blind_spot(model: TrainedModel) -> str | None:
    """What `seen_cases` can miss for this model."""
    if not model.knows_all("scans"):
        return (
            "The model has no full list of its training scans, as it comes from a pack of lesionkit 0.1 or from "
            "outside weights. So we cannot tell whether it was trained on these patients."
        )
    if not model.knows_all("patients"):
        return (
            "The model is, or builds on, a shared one, which knows its training scans but not its patients. "
            "Another scan of one of its patients would not be recognised."
        )
    return None
