"""Laying overlays and overrides over a config as MONAI does, with a plain message where it would give a traceback."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from lesionkit.errors import UserError, hint
from monai.bundle import ConfigParser, ReferenceResolver
from monai.bundle.utils import merge_kv


def config_file(file: Path) -> dict[str, Any]:
    try:
        content = ConfigParser.load_config_file(file)
    except (ValueError, yaml.YAMLError) as error:
        raise UserError(f"{file} cannot be read as YAML or JSON: {error}") from None
    if not isinstance(content, dict) or not all(isinstance(name, str) for name in content):
        raise UserError(f'{file} is no overlay. An overlay has lines of names and values, such as "epochs: 50".')
    return content


def merged(files: Sequence[Path], settings: Mapping[str, Any]) -> dict[str, Any]:
    parser = ConfigParser({})
    for file in files:
        for name, value in config_file(file).items():
            _require_parents(parser.get(), name.removeprefix("+"))
            merge_kv(parser, name, value)
    for name, value in settings.items():
        if name.startswith("+"):
            raise UserError(f"{name} adds to an entry, which works only in an overlay file.")
        _require_parents(parser.get(), name)
        parser[name] = value
    return parser.get()


def _require_parents(content: Any, name: str) -> None:
    """All of `train#handlers#0#interval` must be there, but for a last name, which may be new."""
    keys = ReferenceResolver.split_id(name)
    for depth, key in enumerate(keys):
        place, is_last = "#".join(keys[:depth]) or "The config", depth == len(keys) - 1
        if isinstance(content, list):
            if not key.removeprefix("-").isdecimal() or not -len(content) <= int(key) < len(content):
                raise UserError(f"{place} is a list of {len(content)}, counted from 0, so {name} cannot be set.")
            content = content[int(key)]
        elif not isinstance(content, dict):
            raise UserError(f"{place} has no entries inside it, so {name} cannot be set. It is {content!r}.")
        elif not is_last:
            if key not in content:
                raise UserError(f"{place} has no entry {key!r}, so {name} cannot be set.{hint(key, content)}")
            content = content[key]
