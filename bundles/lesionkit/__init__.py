"""The library that the four lesionkit bundles share."""

__version__ = "0.1.0"
