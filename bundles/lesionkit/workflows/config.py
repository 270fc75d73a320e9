"""A bundle's merged config, from which components can be built again with other settings."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lesionkit.errors import UserError, user_message
from monai.bundle import ComponentLocator, ConfigComponent, ConfigParser, ReferenceResolver


def _copied(content: Any) -> Any:
    """Copies dicts and lists, and shares all else: a prepared dataset may stand in a config."""
    if isinstance(content, dict):
        return {key: _copied(value) for key, value in content.items()}
    if isinstance(content, Path):  # As text, like MONAI's own paths, but out of reach of its parser's "#" and "@".
        return "$" + "+".join(
            f"chr({ord(c)})" if c in tuple("#@:%") else repr(c) for c in re.split("([#@:%])", str(content)) if c
        )
    return [_copied(value) for value in content] if isinstance(content, list) else content


def references(content: Any) -> set[str]:
    """The top-level names that a piece of config refers to."""
    if isinstance(content, dict | list):
        return set().union(*map(references, content.values() if isinstance(content, dict) else content))
    found = ReferenceResolver.match_refs_pattern(content) if isinstance(content, str) else {}
    return {name.split("::")[0] for name in found}


def _at(content: Any, config_id: str) -> Any:
    for key in config_id.split("::"):
        content = content.get(key) if isinstance(content, Mapping) else None
    return content


def needed_by(raw: Mapping[str, Any], names: Iterable[str]) -> set[str]:
    """Every top-level name that `names` are built from, directly or not."""
    found: set[str] = set()
    pending = set(names)
    while pending:
        found |= pending
        pending = references([raw.get(name) for name in pending]) - found
    return found


class Config:
    """`config[id]` builds a component, once. `raw` is the config as written, and `defaults` its base file."""

    def __init__(
        self, raw: dict[str, Any], defaults: Mapping[str, Any], locator: ComponentLocator | None = None
    ) -> None:
        self.raw, self.defaults = raw, defaults
        self._parser = ConfigParser(_copied(raw))
        if locator:
            self._parser.locator = locator  # It indexes all of MONAI, which takes a while.

    def __getitem__(self, config_id: str) -> Any:
        try:
            return self._parser.get_parsed_content(config_id)
        except RuntimeError as error:
            if user_message(error) is None and isinstance(error.__cause__, TypeError | ValueError):
                raise UserError(f"{config_id} cannot be built with these settings: {error.__cause__}") from error
            raise

    def changed(self, **values: Any) -> "Config":
        """Put lists of objects in as tuples: the parser walks through lists, and rewrites the text in them."""
        return Config({**self.raw, **values}, self.defaults, self._parser.locator)

    def is_changed(self, config_id: str) -> bool:
        """Whether an entry, which may be nested, is not as in the base file."""
        return _at(self.raw, config_id) != _at(self.defaults, config_id)

    def plain(self, config_id: str) -> Any:
        """An entry that is data. Unless it is an expression or a reference, the parser is kept from rewriting it."""
        content = _at(self.raw, config_id)
        return self[config_id] if isinstance(content, str) else content

    def needs(self, *names: str) -> set[str]:
        return needed_by(self.raw, names)

    def spec(self, config_id: str) -> Any:
        """A component with its references and expressions filled in, so that it can be stored and built alone."""
        content = self._parser[config_id]
        if isinstance(content, list):
            ids = [f"{config_id}::{index}" for index in range(len(content))]
            return [self.spec(one) for one in ids if not self._disabled(one)]
        if isinstance(content, dict):
            spec = {key: self.spec(f"{config_id}::{key}") for key in content if key not in ("_disabled_", "_requires_")}
            if "_target_" in spec:
                spec["_target_"] = ConfigComponent(spec, locator=self._parser.locator).resolve_module_name()
            return spec
        if isinstance(content, str) and content.startswith("@"):
            return self.spec(content[1:])
        return self[config_id] if isinstance(content, str) and content.startswith("$") else content

    def _disabled(self, config_id: str) -> bool:
        return f"{config_id}::_disabled_" in self._parser and self[config_id] is None
