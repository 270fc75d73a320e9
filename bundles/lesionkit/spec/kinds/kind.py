"""What a kind of input column must say."""

from abc import ABC, abstractmethod
from collections.abc import Sequence


class InputKind(ABC):
    """Turns a column's cells into one number each. It is never given a blank cell."""

    @abstractmethod
    def fits(self, cells: Sequence[str]) -> bool:
        """Whether a cohort's column is of this kind."""

    @abstractmethod
    def read(self, cell: str, levels: Sequence[str]) -> float:
        """Raises `UserError` for a cell that is not of this kind."""

    def levels(self, cells: Sequence[str]) -> tuple[str, ...]:
        """The names that the numbers stand for. With none, the number is a quantity, and is scaled."""
        return ()
