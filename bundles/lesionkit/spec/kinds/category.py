"""One of a few names, such as sex or zone. Letter case and spaces do not count."""

from collections.abc import Sequence

from lesionkit.errors import UserError
from lesionkit.spec.kinds.kind import InputKind
from lesionkit.spec.spelling import tidy


class Category(InputKind):
    def fits(self, cells: Sequence[str]) -> bool:
        return True

    def levels(self, cells: Sequence[str]) -> tuple[str, ...]:
        spellings = {tidy(cell): cell for cell in sorted(set(cells), reverse=True)}
        return tuple(spellings[name] for name in sorted(spellings))

    def read(self, cell: str, levels: Sequence[str]) -> float:
        if tidy(cell) not in (names := [tidy(level) for level in levels]):
            raise UserError(f"{cell!r} is not one of the categories that the model knows: {', '.join(levels)}")
        return names.index(tidy(cell))
