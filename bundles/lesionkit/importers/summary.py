"""What `lesionkit manifest` prints."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from lesionkit.cohort.patients import patient_key
from lesionkit.errors import listing
from lesionkit.importers.labelling import Labelling
from lesionkit.importers.survey import Importer, ImportRequest, Survey
from lesionkit.importers.tasks import TASKS
from lesionkit.spec.lists import typed_list

_EXAMPLES, _CLASSES = 3, 20


def found_lines(cohort: Importer, labelling: Labelling, survey: Survey, labels: Sequence[str | None]) -> Iterator[str]:
    patients = {patient_key(entry.patient_id) for entry in survey.entries}
    yield f"Found {len(survey.entries)} case(s) of {len(patients)} patient(s)."
    counts = Counter(labels)
    classes = labelling.classes or sorted(filter(None, counts))
    shown = [f"{counts[name]} {name}" for name in classes[:_CLASSES]] + ["…"] * (len(classes) > _CLASSES)
    how = "" if labelling.classes else ", copied as typed"
    yield f"Labels for {labelling.name}{how}: {', '.join([*shown, f'{counts[None]} unlabelled'])}."
    if not any(labels):
        yield f"No case has a label. Labels come from {cohort.label_tables}."
    used = Counter(record.table for record in {record for entry in survey.entries for record in entry.records})
    for table, rows in Counter(record.table for record in survey.records).items():
        yield f"{table.name}: {used[table]} of its {rows} rows are about these cases."
    if survey.records and (absent := [entry.case_id for entry in survey.entries if not entry.records]):
        yield f"{len(absent)} case(s) are in no table: {_some(absent)}"


def lacking_lines(survey: Survey, optional_sequences: Sequence[str]) -> Iterator[str]:
    for name in optional_sequences:
        if lacking := [entry.case_id for entry in survey.entries if name not in entry.cells]:
            yield f"{len(lacking)} case(s) have no {name}, and a blank cell: {_some(lacking)}"


def left_out_lines(survey: Survey) -> Iterator[str]:
    for reason, left_out in survey.left_out.items():
        cases = [f"{one.case_id} ({one.detail})" if one.detail else one.case_id for one in left_out]
        detailed = any(one.detail for one in left_out)
        yield f"Left out {len(cases)}, {reason}:" + (listing(cases, len(cases)) if detailed else f" {', '.join(cases)}")


def next_line(request: ImportRequest, labelling: Labelling, labels: Sequence[str | None], output: Path) -> str:
    """The `check` that reads this manifest as it was imported."""
    task = TASKS[labelling.name] if labelling.is_task else request.task
    classes = list(labelling.classes or sorted({label for label in labels if label}))
    own_classes = classes != list(task.labels.classes) and 1 < len(classes) <= _CLASSES
    lists = {
        "classes": classes if own_classes else (),
        "sequences": request.sequences if list(request.sequences) != list(task.sequences) else (),
        "optional_sequences": request.optional_sequences,
    }
    overlays = [task.name] if task.other_classes and not own_classes else []
    options = [part for name, items in lists.items() if items for part in (f"--{name}", typed_list(items))]
    command = ["lesionkit", "run", task.bundle, "check", *overlays, "--manifest", str(output), *options]
    return f"Next, check the scans:\n  {shlex.join(command)}"


def _some(cases: Sequence[str]) -> str:
    return ", ".join(cases[:_EXAMPLES]) + (", …" if len(cases) > _EXAMPLES else "")
