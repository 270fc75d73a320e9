"""Finding the segments or points that `mask_value` names."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.masks import mask_values

_MOST_LISTED = 60
_WRAPPING = " \t[](){}'\"“”"


class Named(Protocol):
    @property
    def number(self) -> int: ...

    @property
    def name(self) -> str: ...


Item = TypeVar("Item", bound=Named)


def listed(items: Sequence[Named]) -> str:
    """On one line, as it goes into a cell of the results."""
    shown = [f'{item.number} "{item.name}"' if item.name else str(item.number) for item in items[:_MOST_LISTED]]
    return ", ".join(shown) + (f" and {len(items) - len(shown)} more" if len(items) > len(shown) else "")


def named_by(mask_value: Any, items: Sequence[Item], file: str) -> list[Item]:
    """From a name, a number, a list of either, or text with commas between them. `#2` is always the number."""
    texts = [str(value) for value in np.ravel(np.array(mask_value, object))]
    found = [item for text in texts for item in _in_text(text, items, file)]
    if not found:
        raise UserError(f"mask_value {mask_value!r} names nothing in {file}, which has {listed(items)}")
    return [item for item in items if any(item is one for one in found)]


def _in_text(text: str, items: Sequence[Item], file: str) -> Iterator[Item]:
    """A name may hold commas itself, so the longest run of pieces that names something is taken first."""
    pieces = [piece for piece in re.split(r"[,;|]", text) if piece.strip(_WRAPPING)]
    longest = 1 + max((len(re.findall(r"[,;|]", item.name)) for item in items), default=0)
    if re.fullmatch(r"\s*\d+,0\s*", text):  # A decimal comma.
        pieces = pieces[:1]
    while pieces:
        for count in range(min(longest, len(pieces)), 0, -1):
            if found := _called(",".join(pieces[:count]), items, file, may_be_numbers=count == 1):
                break
        # As in a label map, one case may lack some of the numbers that a cohort uses. A name may be misspelt.
        if not found and not _numbers(pieces[0]):
            raise UserError(f"{file} has nothing called {pieces[0].strip(_WRAPPING)!r}. It has {listed(items)}")
        yield from found
        del pieces[:count]


def _called(text: str, items: Sequence[Item], file: str, may_be_numbers: bool) -> list[Item]:
    named = [item for item in items if item.name and _spelling(item.name) == _spelling(text)]
    named = [item for item in named if item.name == text.strip()] or named
    numbers = _numbers(text) if may_be_numbers else ()
    numbered = [item for item in items if item.number in numbers]
    if numbered and text.strip(_WRAPPING).startswith("#"):
        return numbered
    if len(named) > 1 or (named and numbered and [named[0].number] != [item.number for item in numbered]):
        raise UserError(
            f"mask_value {text.strip()!r} could be any of {listed([*named, *numbered])} in {file}. "
            f"Give the number after a #, as in #{named[0].number}"
        )
    return named or numbered


def _numbers(text: str) -> tuple[float, ...]:
    try:
        return mask_values(text.replace("#", " "))
    except UserError:
        return ()


def _spelling(name: str) -> str:
    plain = unicodedata.normalize("NFKC", name).casefold().replace("_", " ")
    return ",".join(" ".join(piece.strip(_WRAPPING).split()) for piece in re.split(r"[,;|]", plain))
