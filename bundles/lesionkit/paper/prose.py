"""Words for Markdown."""

import re
from collections.abc import Iterable, Mapping, Sequence

from lesionkit.cohort.case import Case
from lesionkit.errors import in_words
from lesionkit.paper.study import patients

GAP = "**[Author:"
_MARKUP = re.compile(r"[\\`*\[\]<>|$~&@#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def one_line(text: object) -> str:
    return " ".join("".join(letter if letter.isprintable() else " " for letter in str(text)).split())


def plain(text: object) -> str:
    """A user's words, which must stay words."""
    return _MARKUP.sub(r"\\\g<0>", one_line(text))


def author(request: str) -> str:
    """A gap that no run can fill."""
    return f"{GAP} {request}]**"


def names(items: Iterable[object]) -> str:
    return in_words(map(plain, items))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_of(cases: Sequence[Case]) -> str:
    return f"{counted(len(cases), 'lesion')} of {counted(patients(cases), 'patient')}"


def tally(counts: Mapping[str, int]) -> str:
    return "; ".join(f"{plain(name)}, {count:,}" for name, count in counts.items())


def span(values: Iterable[float], form: str = ",") -> str:
    """A figure that may differ between a study's models."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(format(value, form) for value in (ordered[0], ordered[-1])))


def paragraph(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
