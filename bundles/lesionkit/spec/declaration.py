"""What a model takes and gives. The manifest reader, the metadata, the card, the exports and the apps all read this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lesionkit.errors import UserError, choice
from lesionkit.spec.covariates import MOST_LEVELS, Covariate

Cells = Mapping[str, str]
"""A case's covariates and groups, by name and as typed."""

POINT_COLUMNS = ("point_lps", "point_ras")
LESION_PLACES = frozenset(("mask", *POINT_COLUMNS))
"""Any one of these columns says where the lesion is."""
LESION_COLUMNS = ("mask", "mask_value", *POINT_COLUMNS)
_TAKEN = (
    *LESION_COLUMNS,
    "case_id",
    "patient_id",
    "label",
    "split",
    "fold",
    "image",
    "scene",
    "lesion",
    "covariates",
    "pred",
)


def is_markups(cell: object) -> bool:
    """Whether a mask's or a point's cell names a file of points. A copy may be called `F.mrk (1).json`."""
    return isinstance(cell, str | Path) and str(cell).lower().endswith((".json", ".fcsv"))


@dataclass(frozen=True)
class Declaration:
    sequences: tuple[str, ...]
    """In the order of the channels."""
    classes: tuple[str, ...] = ()
    """In the order of the outputs. A model that reconstructs its input has none."""
    optional_sequences: tuple[str, ...] = ()
    fixed_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    covariates: tuple[Covariate, ...] = ()
    skull: bool | None = None
    """Whether the training scans showed it. None for another organ, a mixed cohort, or a model that did not say."""

    def __post_init__(self) -> None:
        names = [*self.sequences, *self.covariate_names]
        if not self.sequences:
            raise UserError("sequences needs at least one name.")
        for name in names:
            if name in _TAKEN:
                raise UserError(f"{name} cannot be a sequence or a covariate, as that name has a meaning of its own.")
            if names.count(name) > 1:
                raise UserError(f"{name} is given twice among the sequences and covariates.")
        for setting in ("optional_sequences", "fixed_ranges"):
            for name in getattr(self, setting):
                choice(f"A name in {setting}", name, self.sequences)

    @property
    def levels(self) -> list[list[int] | None]:
        """For each covariate, the places of its training categories, or None for a quantity."""
        return [list(one.trained_levels) if one.levels else None for one in self.covariates]

    @property
    def covariate_names(self) -> tuple[str, ...]:
        return tuple(covariate.name for covariate in self.covariates)

    @property
    def required_sequences(self) -> tuple[str, ...]:
        return tuple(name for name in self.sequences if name not in self.optional_sequences)

    def of_cohort(self, cases: Sequence[Cells]) -> "Declaration":
        """With the kind of each covariate settled."""
        covariates = tuple(one.of_cohort([cells[one.name] for cells in cases]) for one in self.covariates)
        for one in covariates:
            if len(one.levels) > min(MOST_LEVELS, max(len(cases) // 2, 2)):
                raise UserError(
                    f"The covariate {one.name} has {len(one.levels)} categories among {len(cases)} cases, too many to "
                    "learn from. Merge some, or leave it out."
                )
        return replace(self, covariates=covariates)

    def fitted(self, training_cases: Sequence[Cells]) -> "Declaration":
        covariates = (one.fitted([cells[one.name] for cells in training_cases]) for one in self.covariates)
        return replace(self, covariates=tuple(covariates))

    def values(self, cells: Cells) -> list[float]:
        """What a network is given beside the image."""
        return [covariate.value(cells[covariate.name]) for covariate in self.covariates]

    def remarks(self, cells: Cells) -> list[str]:
        """What to tell the user of a new case's covariates. Raises `UserError` if the model cannot use them."""
        if absent := [name for name in self.covariate_names if name not in cells]:
            raise UserError(f"the model needs the covariate(s) {', '.join(absent)}. Give a blank if one is not known")
        return [remark for covariate in self.covariates for remark in covariate.remarks(cells[covariate.name])]


def of_ensemble(members: Sequence[Declaration]) -> Declaration:
    """It knows a category if any member does."""
    covariates = [
        replace(alike[0], trained_levels=tuple(sorted({place for one in alike for place in one.trained_levels})))
        for alike in zip(*(member.covariates for member in members), strict=True)
    ]
    return replace(members[0], covariates=tuple(covariates))
