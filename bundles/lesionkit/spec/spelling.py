"""What counts as the same word in a cell, and as no word."""

import re

_BLANK = re.compile(r"|-+|\?|#?n/?a|nan|null|none|-1(\.0+)?|nos ?/ ?nec|not available|unknown")


def tidy(text: str) -> str:
    return " ".join(text.casefold().replace("_", " ").replace("–", "-").replace("−", "-").split())


def is_blank(text: str) -> bool:
    return _BLANK.fullmatch(tidy(text)) is not None


def is_missing(text: str) -> bool:
    """For a covariate, where -1 may be a value and "none" a category."""
    return is_blank(text) and not re.fullmatch(r"-1(\.0+)?|none", tidy(text))
