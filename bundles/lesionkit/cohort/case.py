"""One lesion, as the manifest describes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lesionkit.spec.declaration import LESION_COLUMNS, LESION_PLACES, Cells, is_markups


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
    mask_origin: str | None = None
    """Whether a model made its mask. Said only in a cohort where one did."""
    problem: str | None = None
    """Why it cannot be cropped, if that is known beforehand."""

    @property
    def has_mask(self) -> bool:
        return "mask" in self.inputs and not is_markups(self.inputs["mask"])

    @property
    def is_point(self) -> bool:
        return not self.has_mask and not LESION_PLACES.isdisjoint(self.inputs)


def files_among(inputs: Mapping[str, str]) -> dict[str, str]:
    """The sequences, the mask, and a point that is given as a file of markups."""
    return {
        name: cell
        for name, cell in inputs.items()
        if name == "mask" or name not in LESION_COLUMNS or (name in LESION_PLACES and is_markups(cell))
    }
