"""The kinds of column that a model can read beside the scans. A column is of the first kind that fits it."""

from lesionkit.spec.kinds import category, number
from lesionkit.spec.kinds.kind import InputKind

KINDS: dict[str, InputKind] = {"number": number.Number(), "category": category.Category()}
