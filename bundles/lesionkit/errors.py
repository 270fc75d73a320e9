"""The error for a user's mistake, as opposed to a fault in the program."""

import errno
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class UserError(Exception):
    """Bad input. The message names the case and the cause, and is shown with no traceback."""


class Damaged(UserError):
    """A file that we stored is no longer as we wrote it."""


class Interrupted(KeyboardInterrupt, SystemExit):
    """Ctrl-C. A calling program sees it as such, and a command ends with no traceback."""


def user_message(error: BaseException | None) -> str | None:
    """The plain message behind `error`, if there is one: MONAI wraps what its components raise."""
    while error is not None:
        if isinstance(error, UserError):
            return str(error)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return f"The disk is full ({error}). Earlier files are intact: free some space and run the command again."
        if isinstance(error, PermissionError | NotADirectoryError | IsADirectoryError | FileExistsError):
            return f"Cannot use {error.filename}: {error.strerror}."
        if type(error).__name__ == "OutOfMemoryError":
            return "The GPU ran out of memory. Lower --resident_gb or --batch_size, or close other programs on it."
        error = error.__cause__ or error.__context__
    return None


@contextmanager
def plain_exit(if_stopped: str = "") -> Iterator[None]:
    """Turn a user's mistake, or Ctrl-C, into a message and a non-zero exit."""
    try:
        yield
    except Interrupted:
        raise
    except KeyboardInterrupt:
        print(f"\nStopped. {if_stopped}".rstrip(), file=sys.stderr)
        stopped = Interrupted()
        stopped.code = 128 + signal.SIGINT
        raise stopped from None
    except Exception as error:
        if (message := user_message(error)) is None:
            raise
        raise SystemExit(f"Error: {message}") from None


def listing(items: Iterable[object], limit: int = 20) -> str:
    """One indented line an item, cut off after `limit`."""
    lines = [f"\n  {item}" for item in items]
    return "".join(lines[:limit]) + (f"\n  … and {len(lines) - limit} more" if len(lines) > limit else "")


def choice(name: str, value: object, valid: Iterable[str]) -> str:
    """`value` if it is one of `valid`, else an error that gives them."""
    options = list(valid)
    if value not in options:
        raise UserError(f"{name} cannot be {value!r}. Valid: {', '.join(options)}.{hint(str(value), options, 0.6)}")
    return str(value)


def hint(typed: str, valid: Iterable[str], cutoff: float = 0.4) -> str:
    """A sentence with the nearest of `valid`, if any is near, or is the only one to hold what was typed."""
    options = list(valid)
    holding = [one for one in options if typed.lower() in one.lower()] if len(typed) > 2 else []
    near = get_close_matches(typed, options, n=1, cutoff=cutoff) or (holding if len(holding) == 1 else [])
    return f" Did you mean {near[0]}?" if near else ""


def short_path(path: Path) -> str:
    """For a message: from the current folder, if it is in there."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def in_words(items: Iterable[object], last: str = "and") -> str:
    *others, final = map(str, items)
    return f"{', '.join(others)} {last} {final}" if others else final
