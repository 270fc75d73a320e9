"""Prostate classes, from a label, an ISUP grade group or a Gleason score."""

import re
from collections.abc import Mapping, Sequence

from lesionkit.cohort.cells import whole_number
from lesionkit.cohort.labels import Labels
from lesionkit.errors import UserError
from lesionkit.spec.spelling import is_blank

GROUPS = {"low": (1,), "medium": (2, 3), "high": (4, 5), "insignificant": (1,), "significant": (2, 3, 4, 5)}
_SPELLINGS = {
    "low": "low[ -]risk",
    "medium": "(medium|intermediate)([ -]risk)?",
    "high": "high[ -]risk",
    "insignificant": "false|no|(not |non-?)significant",
    "significant": "true|yes|cspca|clinically significant",
}


def gleason_group(typed: str) -> int:
    patterns = re.fullmatch(r"([2-5]) *\+ *([2-5])(?: *= *(\d+))?", typed)
    if not patterns or (patterns[3] and int(patterns[3]) != int(patterns[1]) + int(patterns[2])):
        raise UserError(f"gleason {typed!r} must give both patterns, such as 3+4")
    first, total = int(patterns[1]), int(patterns[1]) + int(patterns[2])
    return 1 if total <= 6 else (2 if first <= 3 else 3) if total == 7 else 4 if total == 8 else 5


def grade_group(typed: str) -> int:
    number = whole_number(re.sub(r"^(ggg?|isup)? *", "", typed.casefold()))
    if number is None or not 1 <= number <= 5:
        raise UserError(f"unknown grade_group {typed!r}. Valid: 1 to 5. Leave a benign finding blank")
    return number


class ProstateLabels(Labels):
    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__(classes, _SPELLINGS)
        self.class_of_group = {group: name for name in self.classes for group in GROUPS.get(name, ())}

    def __call__(self, row: Mapping[str, str]) -> str | None:
        typed = row.get("label", "")
        number = whole_number(typed)
        if len(self.classes) > 2 and number is not None and number >= 0 and number not in self.numbered:
            raise UserError(
                f"the label {typed} is ambiguous: it could be a class number, a grade group or a Gleason sum. "
                f"Write {', '.join(self.classes)}, or name the column grade_group or gleason"
            )
        found = {"label": super().__call__(row)}
        for column, read in (("grade_group", grade_group), ("gleason", gleason_group)):
            if not is_blank(row.get(column, "")) and self.class_of_group:
                if (group := read(row[column])) not in self.class_of_group:
                    raise UserError(f"grade group {group} is in none of the classes {', '.join(self.classes)}")
                found[column] = self.class_of_group[group]
        known = {column: name for column, name in found.items() if name}
        if len(set(known.values())) > 1:
            raise UserError(" but ".join(f"{column} says {name}" for column, name in known.items()))
        return next(iter(known.values()), None)
