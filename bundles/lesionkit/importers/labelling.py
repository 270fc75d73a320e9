"""Each case's label: by one of our tasks, by the user's classes, or as typed."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from lesionkit.cohort.cells import whole_number
from lesionkit.errors import UserError, listing
from lesionkit.importers.column_names import read_name
from lesionkit.importers.records import CHOSEN_LABEL, dispute, is_missing, meaning
from lesionkit.importers.survey import Entry, ImportRequest
from lesionkit.importers.tasks import TASKS, Cells, LabelSource
from lesionkit.spec.spelling import is_blank, tidy

_UNDECIDED = re.compile("indeterminate|inconclusive|equivocal")


@dataclass(frozen=True)
class Labelling:
    name: str
    read: Callable[[Cells], str | None]
    classes: Sequence[str] = ()
    """Empty where labels are copied as typed."""
    is_task: bool = False


def labelling_for(request: ImportRequest, entries: Sequence[Entry], task_given: bool) -> Labelling:
    task, header, classes = request.task, request.columns.get("label"), request.classes
    tasks = [task, *(other for other in TASKS.values() if other.sequences == task.sequences and not task_given)]
    rows = [record.cells for entry in entries for record in entry.records]
    if classes:
        known = next((one for one in tasks if set(classes) <= set(one.labels.classes)), None)
        source = replace(known or task, other_classes=classes)
        if header:
            return _by_classes(header, CHOSEN_LABEL, source)
        if known:
            return _by_task(source)
        if not any("label" in row for row in rows):
            raise UserError('--classes needs a table with labels. Name their column: --columns "{label:YOUR HEADER}".')
        return _by_classes("label", "label", source)
    if not header or task_given or read_name(header) == task.column:
        return _by_task(task)
    typed = {cell for row in rows if not is_blank(cell := row.get(CHOSEN_LABEL, ""))}
    # Under another header, 0 and 1 may be anything.
    in_words = all(whole_number(cell) is None for cell in typed)
    for one in tasks:
        if (read_name(header) == one.column or (one is task and in_words and typed)) and _reads(one, typed):
            return _by_task(one)
    return Labelling(header, lambda row: None if is_missing(cell := row.get(CHOSEN_LABEL, "")) else cell)


def _by_task(task: LabelSource) -> Labelling:
    return Labelling(task.name, task.label, task.labels.classes, is_task=True)


def _by_classes(name: str, column: str, source: LabelSource) -> Labelling:
    classes = source.labels.classes

    def read(row: Cells) -> str | None:
        typed = row.get(column, "")
        undecided = _UNDECIDED.fullmatch(tidy(typed)) and tidy(typed) not in map(tidy, classes)
        return None if undecided else source.labels({"label": typed})

    return Labelling(name, read, classes)


def _reads(task: LabelSource, typed: set[str]) -> bool:
    try:
        for cell in typed:
            task.label({"label": cell})
    except UserError:
        return False
    return True


def labels_of(entries: Sequence[Entry], labelling: Labelling) -> list[str | None]:
    """Each entry's class. Every unknown or contradicted label is reported at once."""
    labels, problems = [], []
    for entry in entries:
        sources = {record.place: {**record.cells, **entry.facts} for record in entry.records}
        said: dict[object, tuple[str, str]] = {}
        for place, cells in (sources or {"its files": dict(entry.facts)}).items():
            try:
                if label := labelling.read(cells):
                    said.setdefault(meaning(label), (place, label))
            except UserError as error:
                problems.append(f"{place} (case {entry.case_id}): {error}")
        if len(said) > 1:
            problems.append(f"case {entry.case_id}: {dispute(said.values())}")
        labels.append(next((label for _, label in said.values()), None))
    if problems:
        raise UserError(
            f"The labels for {labelling.name} have {len(problems)} problem(s):{listing(problems)}\n"
            "Mend or empty those cells. For other classes, name them all in --classes."
        )
    return labels
