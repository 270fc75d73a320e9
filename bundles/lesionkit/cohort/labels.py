"""From the label that a user typed to a class."""

import re
from collections.abc import Mapping, Sequence

from lesionkit.cohort.cells import whole_number
from lesionkit.errors import UserError
from lesionkit.spec.spelling import is_blank, tidy


class Labels:
    """The classes of a task, in the order of the network's outputs. The last of two is the positive one.

    `spellings` maps a class to a pattern for its other names, in lower case.
    """

    def __init__(self, classes: Sequence[str], spellings: Mapping[str, str] | None = None) -> None:
        self.classes = [str(name) for name in classes]
        self.spellings = {name: pattern for name, pattern in (spellings or {}).items() if name in self.classes}
        self.numbered: dict[int | None, str] = {
            number: name for name in self.classes if (number := whole_number(name)) is not None
        }
        if len({tidy(name) for name in self.classes}) < max(len(self.classes), 2):
            raise UserError(f"classes needs two or more different names, not {self.classes}.")

    def __call__(self, row: Mapping[str, str]) -> str | None:
        """The class of a manifest row, or None if it is unlabelled."""
        typed = row.get("label", "")
        text = tidy(typed)
        for name in self.classes:
            if text == tidy(name):
                return name
        if is_blank(text):
            return None
        for name, pattern in self.spellings.items():
            if re.fullmatch(pattern, text):
                return name
        number = whole_number(text)
        if number in self.numbered:
            return self.numbered[number]
        # Beside classes that are numbers themselves, 0 and 1 could mean either.
        binary = len(self.classes) == 2 and not self.numbered
        if binary and number in (0, 1):
            return self.classes[number == 1]
        raise UserError(f"unknown label {typed!r}. Valid: {', '.join(self.classes)}{' (or 0, 1)' if binary else ''}")
