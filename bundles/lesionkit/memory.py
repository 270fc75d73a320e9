"""Two settings of the process's memory that save time."""

import ctypes
import gc
import platform
import sys


def reuse_freed_memory() -> None:
    """Tell glibc to keep large freed blocks. Otherwise a seventh of a CPU step goes on faulting them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)


def freeze_imports() -> None:
    """The garbage collector spends seconds on what torch and MONAI import. A caller's own program is left alone."""
    if getattr(sys.modules["__main__"], "__package__", "") == "monai.bundle":
        gc.freeze()
