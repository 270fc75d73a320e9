"""What counts as the same word in a cell, and as no word."""

import re

_MINUS_ONE = r"-1([.,]0+)?(e\+?0+)?"
_BLANK = re.compile(rf"|-+|\?|#?n/?a|nan|null|none|{_MINUS_ONE}|nos ?/ ?nec|not available|unknown")


def tidy(text: str) -> str:
    return " ".join(text.casefold().replace("_", " ").replace("–", "-").replace("−", "-").split())


def is_blank(text: str) -> bool:
    return _BLANK.fullmatch(tidy(text)) is not None


def is_missing(text: str) -> bool:
    """For a covariate, where -1 may be a value and "none" a category."""
    return is_blank(text) and not re.fullmatch(f"{_MINUS_ONE}|none", tidy(text))
