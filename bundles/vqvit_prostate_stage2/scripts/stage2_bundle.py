"""Stage 2's classes, and where its files are."""

from collections.abc import Sequence

from lesionkit.bundle_folders import own_root
from lesionkit.cohort.grades import ProstateLabels

CLASSES = ("low", "medium", "high")


def bundle_root() -> str:
    return own_root(__file__)


def labels(classes: Sequence[str] = CLASSES) -> ProstateLabels:
    return ProstateLabels(classes)
