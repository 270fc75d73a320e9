"""IDH status of a glioma: the network, and the ways in which cohorts spell its classes."""

from collections.abc import Sequence
from typing import Any

from lesionkit.cohort.labels import Labels
from lesionkit.networks.varivit import VariViT

CLASSES = ("wildtype", "mutant")

_IDH = r"(idh ?[12]?[ -]?)?"
_SUBSTITUTION = r"(p\.? ?)?(r|arg)(132|140|172)(?!r|arg)[a-z]{1,3}"
SPELLINGS = {
    "wildtype": rf"{_IDH}(wt|wild[ -]?type)",
    "mutant": rf"{_IDH}(mut|mutant|mutated|{_SUBSTITUTION}( mut)?)( \(nos\))?",
    "glioblastoma": r"gbm|glioblastoma(,? idh[ -]wild[ -]?type)?",
    "astrocytoma": r"astrocytoma(,? idh[ -]mutant)?",
    "oligodendroglioma": r"oligodendroglioma(,? idh[ -]mutant(,? (and )?1p/19q[ -]codeleted)?)?",
}
NAMES = {"varivit_idh": "scripts.idh_bundle.IdhClassifier"}


def labels(classes: Sequence[str] = CLASSES) -> Labels:
    return Labels(classes, SPELLINGS)


class IdhClassifier(VariViT):
    capturable = True

    def __init__(self, classes: Sequence[str] = CLASSES, sequences: Sequence[str] = (), **sizes: Any) -> None:
        super().__init__(len(classes), len(sequences) or 4, **sizes)
