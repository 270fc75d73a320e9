"""One lesion, as the manifest describes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lesionkit.spec.declaration import Cells


@dataclass(frozen=True, slots=True)
class Case:
    case_id: str
    patient_id: str
    inputs: Mapping[str, str] = field(default_factory=dict)
    """What preprocessing takes: a path for each sequence, and the mask or point."""
    label: str | None = None
    split: str | None = None
    fold: int | None = None
    domain: str | None = None
    cells: Cells = field(default_factory=dict)
    manifest: int = 0
    """Which of the pooled manifests it came from."""
