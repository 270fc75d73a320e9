"""The library that the four lesionkit bundles share."""

from typing import Any

__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    """`Predictor` is imported on first use, so that `lesionkit --help` does not wait for torch."""
    if name != "Predictor":
        raise AttributeError(name)
    from lesionkit.shipping.predictor import Predictor

    return Predictor
