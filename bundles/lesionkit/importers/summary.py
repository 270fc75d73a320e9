"""What `lesionkit manifest` prints."""

from collections import Counter
from collections.abc import Iterator, Sequence

from lesionkit.cohort.patients import patient_key
from lesionkit.errors import listing
from lesionkit.importers.survey import Cohort, Survey
from lesionkit.importers.tasks import Task

_EXAMPLES = 3


def found_lines(cohort: Cohort, task: Task, survey: Survey, labels: Sequence[str | None]) -> Iterator[str]:
    patients = {patient_key(entry.patient_id) for entry in survey.entries}
    yield f"Found {len(survey.entries)} case(s) of {len(patients)} patient(s)."
    counts = Counter(labels)
    classes = ", ".join(f"{counts[name]} {name}" for name in task.labels.classes)
    yield f"Labels for {task.name}: {classes}, {counts[None]} unlabelled."
    if not any(labels):
        yield f"No case has a label. Labels come from {cohort.label_tables}."
    used = Counter(record.table for record in {record for entry in survey.entries for record in entry.records})
    for table, rows in Counter(record.table for record in survey.records).items():
        yield f"{table.name}: {used[table]} of its {rows} rows are about these cases."
    if survey.records and (absent := [entry.case_id for entry in survey.entries if not entry.records]):
        yield f"{len(absent)} case(s) are in no table: {_some(absent)}"


def left_out_lines(survey: Survey) -> Iterator[str]:
    for reason, cases in survey.left_out.items():
        detailed = any(case.endswith(")") for case in cases)
        yield f"Left out {len(cases)}, {reason}:" + (listing(cases, len(cases)) if detailed else f" {', '.join(cases)}")


def _some(cases: Sequence[str]) -> str:
    return ", ".join(cases[:_EXAMPLES]) + (", …" if len(cases) > _EXAMPLES else "")
