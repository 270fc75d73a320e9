"""Stage 2's classes, and stable names."""

from collections.abc import Sequence

from lesionkit.cohort.grades import ProstateLabels

CLASSES = ("low", "medium", "high")
NAMES = {"code_transformer": "scripts.code_transformer.CodeTransformer"}


def labels(classes: Sequence[str] = CLASSES) -> ProstateLabels:
    return ProstateLabels(classes)
