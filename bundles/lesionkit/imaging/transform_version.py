"""A hash of transforms that follows their settings and their code. Pickle alone would record only the code's name."""

import hashlib
import io
import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any


def transforms_version(transforms: Sequence[Any]) -> str:
    return _hashed(list(transforms), {})


def _hashed(value: Any, seen: dict[int, Any]) -> str:
    stream = io.BytesIO()
    pickler = _CodePickler(stream, protocol=4)
    pickler.seen = seen
    pickler.fast = True  # Without the memo, equal settings give equal bytes.
    pickler.dump(value)
    return hashlib.sha256(stream.getvalue()).hexdigest()


class _CodePickler(pickle.Pickler):
    seen: dict[int, Any]

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, set | frozenset):  # Their order differs from one process to the next.
            return str(sorted(_hashed(item, self.seen) for item in value))
        if isinstance(value, CodeType):
            return _hashed((value.co_code, value.co_consts, value.co_names), self.seen)
        if not isinstance(value, FunctionType | type | ModuleType):
            return None
        hashes = [getattr(value, "__qualname__", value.__name__)]
        if id(value) not in self.seen:
            self.seen[id(value)] = value
            for part in _parts(value):
                with suppress(Exception):  # Code may refer to what cannot be pickled, such as a lock.
                    hashes.append(_hashed(part, self.seen))
        return " ".join(hashes)


def _parts(code: Any) -> Iterator[Any]:
    """Its source file and, for the user's own code, what is loaded of it and of the code that it uses."""
    module = code if isinstance(code, ModuleType) else sys.modules.get(code.__module__)
    name, file = getattr(module, "__name__", ""), Path(getattr(module, "__file__", None) or "")
    yield name
    if file.suffix == ".py" and file.is_file():
        yield file.read_bytes()
    if isinstance(code, FunctionType):
        yield from (code.__code__, code.__defaults__, code.__kwdefaults__, *_enclosed(code))
    installed = {"site-packages", "dist-packages"} & set(file.parts)
    if installed or name.partition(".")[0] in {"lesionkit", *sys.stdlib_module_names} - {"__main__"}:
        return
    if isinstance(code, FunctionType):
        used = [code.__globals__.get(key) for key in sorted(_names(code.__code__))]
    else:
        used = [value for key, value in vars(code).items() if not key.startswith("__") or callable(value)]
        yield getattr(code, "__bases__", ())
    for value in used:
        yield type(value)
        # A list is left out because it may be a log, which grows in every run.
        if not isinstance(value, list) or not file.is_file():
            yield getattr(value, "__wrapped__", None) if callable(value) or isinstance(value, classmethod) else None
            yield value


def _enclosed(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is not set yet.
            yield cell.cell_contents


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
