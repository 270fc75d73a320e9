"""The `lesionkit` command: everything that is not a run id of a bundle.

Each command imports what it needs, so that `--help` does not wait for torch.
"""

import logging
import sys
from pathlib import Path

import fire
from fire.decorators import SetParseFn

from lesionkit.errors import UserError, plain_exit


def _whole_number(name: str, text: str | int, least: int) -> int:
    if not str(text).isdecimal() or int(text) < least:
        raise UserError(f"--{name} must be a whole number from {least}, not {text!r}.")
    return int(text)


def _words(text: str) -> list[str]:
    return [word.strip(" '\"") for word in text.strip("[]()").split(",") if word.strip()]


def phantom(bundle: str, folder: str, *, cases: int = 60, seed: int = 0, classes: str = "") -> None:
    """Write a generated cohort for BUNDLE, with its manifest.csv, into the new FOLDER."""
    from lesionkit.phantoms.cohort import write_phantoms

    counts = _whole_number("cases", cases, 1), _whole_number("seed", seed, 0)
    print(write_phantoms(bundle, Path(folder), *counts, _words(classes)))


COMMANDS = (phantom,)


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s", stream=sys.stdout)
    with plain_exit():
        # Left to itself, fire would turn a folder called 1e3 into a number.
        fire.Fire({command.__name__: SetParseFn(str)(command) for command in COMMANDS}, name="lesionkit")
