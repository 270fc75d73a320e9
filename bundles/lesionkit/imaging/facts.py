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
    stored_shape: list[int]
    checksum: int
    """Of the cached voxels."""
    files: str
    """A checksum of the content of the case's files."""
