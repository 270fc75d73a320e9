"""A column that a model reads beside the scans."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from lesionkit.errors import UserError
from lesionkit.spec.kinds import KINDS
from lesionkit.spec.spelling import is_missing

MOST_LEVELS = 50
_FAR = 6  # Standard deviations.


@dataclass(frozen=True)
class Covariate:
    """The cohort settles its `kind` and `levels`, so that all folds read a case alike. The rest is one model's own."""

    name: str
    kind: str = ""
    levels: tuple[str, ...] = ()
    """A network is given a category as its place in these."""
    trained_levels: tuple[int, ...] = ()
    """The places of those that were in the training split. A network takes any other for a blank."""
    mean: float = 0.0
    spread: float = 1.0

    def of_cohort(self, cells: Sequence[str]) -> "Covariate":
        if not (filled := [cell for cell in cells if not is_missing(cell)]):
            raise UserError(f"The column {self.name} is blank in every row.")
        kind = next(name for name, kind in KINDS.items() if kind.fits(filled))
        return replace(self, kind=kind, levels=KINDS[kind].levels(filled))

    def fitted(self, training_cells: Sequence[str]) -> "Covariate":
        values = np.array([self.value(cell) for cell in training_cells if not is_missing(cell)])
        if self.levels:
            return replace(self, trained_levels=tuple(map(int, np.unique(values))))
        return replace(self, mean=float(values.mean()), spread=float(values.std()) or 1.0) if len(values) else self

    def value(self, cell: str) -> float:
        """NaN for a blank."""
        try:
            return math.nan if is_missing(cell) else KINDS[self.kind].read(cell, self.levels)
        except UserError as error:
            raise UserError(f"{self.name}: {error}") from None

    def remarks(self, cell: str) -> list[str]:
        """What to tell the user of a new case's cell. Raises `UserError` if the model cannot use it."""
        if is_missing(cell):
            return [f"{self.name} is blank, so the training cases' average stands in for it"]
        if self.levels:
            replace(self, levels=tuple(self.levels[place] for place in self.trained_levels)).value(cell)
        elif abs(self.value(cell) - self.mean) > _FAR * self.spread:
            return [f"{self.name} {cell} is far from the training cases' mean of {self.mean:.3g}: is it in their unit?"]
        return []
