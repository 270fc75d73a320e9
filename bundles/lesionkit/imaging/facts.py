"""What is known of a crop, beside its voxels."""

from typing import TypedDict

from lesionkit.spec.input_profile import Appearance


class Facts(TypedDict, total=False):
    center: list[float]
    """In RAS mm."""
    extent_mm: float | None
    volume_ml: float | None
    """A lesion that is a point has neither."""
    crop_size: int | None
    affine: list[list[float]]
    shape: list[int]
    """The grid that the network sees."""
    means: list[float]
    """Of each sequence in the lesion."""
    absent: list[str]
    """The optional sequences that the case lacks. Their channels are zero."""
    outline: str | None
    scan: str
    """The fingerprint of one sequence's voxels, as they were read."""
    appearance: Appearance
    notes: list[str]
    """Warnings."""
    changes: list[str]
    """What `prepare` did, in words."""
    movements: dict[str, list[list[float]]]
    """Of each sequence that was registered, from where its file has it."""
    shift_mm: float
    """The largest of those at the lesion's centre."""
    offset_mm: float | None
    """Between sequences that were not registered, if it could be measured."""
    skull: bool
    """Whether a brain's crop may show it."""
    stored_shape: list[int]
    checksum: int
    """Of the cached voxels."""
    files: str
    """A checksum of the content of the case's files."""


def message(facts: Facts, *doubts: str) -> str:
    """All that a user is told of a case."""
    return "; ".join([*facts.get("notes", ()), *doubts, *facts.get("changes", ())])
