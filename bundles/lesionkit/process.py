"""Settings of the whole process. They are changed for good only in a program that is ours, never in a host's."""

import ctypes
import gc
import logging
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

_OUR_PROGRAMS = ("monai.bundle", "lesionkit", "tools.monai_label", "tools.monai_deploy", "tools.benchmarks")


@cache
def tune_if_ours() -> None:
    """For MONAI's runner, the `lesionkit` command and our apps. Call it once torch and MONAI are imported."""
    main = sys.modules["__main__"]
    script = Path(getattr(main, "__file__", None) or "")
    if getattr(main, "__package__", "") in _OUR_PROGRAMS or script.stem == "lesionkit":
        reuse_freed_memory()
        gc.freeze()  # The collector spends seconds on what torch and MONAI import.


def reuse_freed_memory() -> None:
    """Tell glibc to keep large freed blocks. Otherwise a seventh of a CPU step goes on faulting them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)


@contextmanager
def quiet(*loggers: str) -> Iterator[None]:
    with ExitStack() as stack:
        for logger in map(logging.getLogger, loggers):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        yield
