"""A quantity, such as age or PSA."""

import re
from collections.abc import Sequence

from lesionkit.errors import UserError
from lesionkit.spec.kinds.kind import InputKind

_NUMBER = r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?"


def _plain(cell: str) -> str:
    return cell.strip().casefold().replace("−", "-")


class Number(InputKind):
    def fits(self, cells: Sequence[str]) -> bool:
        """Most of them are enough: a stray `>90` is then an error, and does not make each age a category."""
        return 2 * sum(re.fullmatch(_NUMBER, _plain(cell)) is not None for cell in cells) > len(cells)

    def read(self, cell: str, levels: Sequence[str]) -> float:
        if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text := _plain(cell)):
            raise UserError(f"{cell!r} may have a decimal comma or a thousands comma. Write it with a point, or none")
        if not re.fullmatch(_NUMBER, text) or not abs(value := float(text.replace(",", "."))) < 1e30:
            raise UserError(f"{cell!r} is not a number. Write the number alone, or leave the cell blank")
        return value
