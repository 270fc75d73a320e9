"""The options of the benchmarks `accuracy` and `shuffled`."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tools.benchmarks.questions import QUESTIONS

_QUICK, _SLOW = ("features", "no_encoder", "radiomics"), ("tiny", "warm", "auto")


class Trial(NamedTuple):
    data: Path
    only: Sequence[str]
    tasks: Sequence[str]
    seeds: Sequence[int]
    radiomics_python: str | None
    auto_minutes: float
    warm_settings: dict[str, str]


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("accuracy and shuffled").add_argument
    add("--data", type=Path, default=os.getenv("LESIONKIT_SAMPLE_DATA"), help="the folder of real cohorts")
    add("--only", nargs="+", choices=_QUICK + _SLOW, default=_QUICK, help=f"(default: {' '.join(_QUICK)})")
    add("--tasks", nargs="+", choices=QUESTIONS, default=list(QUESTIONS))
    add("--seeds", nargs="+", type=int, default=[0, 1, 2])
    add("--radiomics-python", help="the Python of an environment that has PyRadiomics")
    add("--auto-minutes", type=float, default=30, help="for each study of auto")
    add("--warm-setting", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="such as: epochs 10")


def read_options(parser: argparse.ArgumentParser, options: argparse.Namespace) -> Trial:
    """What is missing is refused now, not after the studies that come before it."""
    data, names = (options.data or Path()).absolute(), options.names
    for task in (options.tasks if "accuracy" in names else []) + (["idh"] if "shuffled" in names else []):
        if not (data / QUESTIONS[task].manifest).is_file():
            parser.error(f"{data} has no {QUESTIONS[task].manifest}. Give the folder of real cohorts as --data")
    if "accuracy" in names and "radiomics" in options.only and not options.radiomics_python:
        parser.error("radiomics needs --radiomics-python (see docs/accuracy.md). Or leave it out, with --only")
    chosen = (options.only, options.tasks, options.seeds, options.radiomics_python, options.auto_minutes)
    return Trial(data, *chosen, dict(options.warm_setting))
