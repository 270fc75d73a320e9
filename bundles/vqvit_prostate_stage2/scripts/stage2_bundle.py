"""Stage 2's classes, and where its files are."""

from collections.abc import Sequence
from pathlib import Path

from lesionkit.cohort.grades import ProstateLabels

CLASSES = ("low", "medium", "high")


def bundle_root() -> str:
    return str(Path(__file__).resolve().parents[1])


def labels(classes: Sequence[str] = CLASSES) -> ProstateLabels:
    return ProstateLabels(classes)
