"""Glioma or metastasis: the network, and the ways in which cohorts spell its classes."""

from collections.abc import Sequence
from typing import Any

from lesionkit.cohort.labels import Labels
from lesionkit.networks.varivit import VariViT

CLASSES = ("glioma", "metastasis")
SPELLINGS = {
    "glioma": r"gli|gliomas|gbm|hgg|lgg|glioblastoma|astrocytoma|oligodendroglioma",
    "metastasis": r"(brain )?(mets?|metastas[ie]s|metastatic)",
}
NAMES = {"varivit_tumor_type": "scripts.tumor_type_bundle.TumorTypeClassifier"}


def labels(classes: Sequence[str] = CLASSES) -> Labels:
    return Labels(classes, SPELLINGS)


class TumorTypeClassifier(VariViT):
    capturable = True

    def __init__(self, classes: Sequence[str] = CLASSES, sequences: Sequence[str] = (), **sizes: Any) -> None:
        super().__init__(len(classes), len(sequences) or 4, **sizes)
