"""A list as it is typed on a command line."""

import re
from collections.abc import Iterable

_ITEM = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]*?))\s*(?:,|$)""")


def is_bracketed(text: str) -> bool:
    return text.strip()[:1] + text.strip()[-1:] in ("[]", "()")


def typed_list(items: Iterable[str]) -> str:
    """What `words` reads back."""
    return "[" + ",".join(f'"{item}"' if "," in item else item for item in items) + "]"


def words(text: str) -> list[str]:
    """`[a,b]`, `a, b` and `['a','b']` are all the same list. Only an item that holds a comma needs quotes."""
    inside = text.strip()[1:-1] if is_bracketed(text) else text
    return [word for parts in _ITEM.findall(inside) if (word := "".join(parts))]
