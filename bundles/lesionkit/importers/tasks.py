"""The tasks, and which cells of a table hold the label of each. The spellings are the bundles' own."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from lesionkit.bundle_folders import IDH, STAGE2, TUMOR_TYPE, bundle_script
from lesionkit.cohort.labels import Labels
from lesionkit.importers.records import first_given
from lesionkit.spec.spelling import tidy

Cells = Mapping[str, str]

BRAIN, PROSTATE = ("flair", "t2", "t1", "t1c"), ("t2", "adc")
_UNFINISHED_IDH_TEST = "idh1 neg, sequencing required"
_NO_SUBTYPE = "astrocytoma, idh-wildtype"
_CODELETION = Labels(("intact", "codeleted"), {"intact": "non-?codel(eted)?", "codeleted": "codel|co-?delet(ed|ion)"})


@dataclass(frozen=True)
class LabelSource:
    name: str
    column: str
    """The tables' column that is named after it."""
    sequences: Sequence[str]
    bundle: str
    label_cells: Callable[[Cells], Cells]
    """From a table's row to what a manifest's row would say."""
    other_classes: Sequence[str] = ()
    """Where they are not the bundle's default ones."""

    @cached_property
    def labels(self) -> Labels:
        script = importlib.import_module(bundle_script(self.bundle))
        return script.labels(self.other_classes or script.CLASSES)

    def label(self, cells: Cells) -> str | None:
        return self.labels(self.label_cells(cells))


def _idh(cells: Cells) -> Cells:
    typed = cells.get("idh", cells.get("label", ""))
    return {"label": "" if tidy(typed) == _UNFINISHED_IDH_TEST else typed}


def _subtype(cells: Cells) -> Cells:
    """The diagnosis, or else what WHO 2021 makes of the markers. Histology alone is of the older classification."""
    if "diagnosis" in cells or "label" in cells:
        typed = cells.get("diagnosis", cells.get("label", ""))
        return {"label": "" if tidy(typed) == _NO_SUBTYPE else typed}
    idh = TASKS["idh"].label(cells)
    if idh == "mutant" and (codeletion := _CODELETION({"label": cells.get("codeletion", "")})):
        return {"label": "oligodendroglioma" if codeletion == "codeleted" else "astrocytoma"}
    grade_4 = cells.get("grade") == "4" or tidy(cells.get("histology", "")) == "glioblastoma"
    return {"label": "glioblastoma" if idh == "wildtype" and grade_4 else ""}


def _tumor_type(cells: Cells) -> Cells:
    return {"label": first_given([cells], "tumor_type", "label")}


def _risk(cells: Cells) -> Cells:
    return {**cells, "label": first_given([cells], "risk", "label")}


def _significance(cells: Cells) -> Cells:
    return {**cells, "label": first_given([cells], "significance", "label")}


TASKS: dict[str, LabelSource] = {
    task.name: task
    for task in (
        LabelSource("idh", "idh", BRAIN, IDH, _idh),
        LabelSource(
            "subtypes", "diagnosis", BRAIN, IDH, _subtype, ("glioblastoma", "astrocytoma", "oligodendroglioma")
        ),
        LabelSource("tumor_type", "tumor_type", BRAIN, TUMOR_TYPE, _tumor_type),
        LabelSource("risk", "risk", PROSTATE, STAGE2, _risk),
        LabelSource("significance", "significance", PROSTATE, STAGE2, _significance, ("insignificant", "significant")),
    )
}
BRAIN_TASKS = [name for name, task in TASKS.items() if task.sequences == BRAIN]
PROSTATE_TASKS = [name for name, task in TASKS.items() if task.sequences == PROSTATE]
