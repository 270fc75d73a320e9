"""Measure lesionkit beside its peers, in one run."""

import argparse
import signal
import tempfile
import time
from importlib import import_module
from pathlib import Path

from tools.benchmarks import trial

_STARTED = time.monotonic()  # Before the imports, which take seconds.
_SECONDS_TO_END = 15
_GPU_MINUTES = 8.0
_ON_GPU = ("warm_up", "brain", "brain_variants", "prostate", "study", "learning")
_ON_CPU = ("preparing", "brain", "cold", "cached_start")
_MODULES = {
    "preparing": ("preparing", "grids"),
    "registering": ("registering", "raw_brain"),
    "training": (
        "warm_up",
        "brain",
        "mixes",
        "brain_variants",
        "study",
        "prostate",
        "without_bf16",
        "comparisons",
        "learning",
    ),
    "predicting": ("cold", "predicting", "judging"),
    "serving": ("label", "deploy"),
    "mixups": ("mixups",),
    "importing": ("importing",),
    "scaling": ("cached_start", "scaling"),
    "measuring": ("measuring",),
    "growth": ("growing_features", "growing_prepare", "lesion_sizes"),
    "accuracy": ("accuracy", "shuffled"),
}


class TimeUp(BaseException):
    """Not an Exception, so that no library on the stack swallows it."""


def _time_up(*_: object) -> None:
    raise TimeUp


def main() -> None:
    modules = {name: module for module, names in _MODULES.items() for name in names}
    parser = argparse.ArgumentParser(prog="python -m tools.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(modules)}")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--brain", type=Path, help="a manifest of real brain scans, in place of phantoms")
    parser.add_argument("--prostate", type=Path, help="the same for prostate, with lesions given as points")
    parser.add_argument("--work", type=Path, help="a folder to keep cohorts, logs and figures.json in")
    parser.add_argument("--minutes", type=float, help=f"stop by then (with no names on a GPU: {_GPU_MINUTES:g})")
    trial.add_options(parser)
    options = parser.parse_args()
    if unknown := set(options.names) - set(modules):
        parser.error(f"unknown benchmark {', '.join(unknown)}")
    chosen = trial.read_options(parser, options)
    from lesionkit.compute.devices import choose_device, device_name

    from tools.benchmarks.bench import Bench

    device = choose_device(options.device)
    print(f"Device: {device_name(device)}")
    overview = device.type == "cuda" and not options.names
    waiting = list(options.names or (_ON_GPU if overview else _ON_CPU))
    if minutes := options.minutes or (overview and _GPU_MINUTES):
        signal.signal(signal.SIGALRM, _time_up)
        signal.alarm(max(1, int(60 * minutes - _SECONDS_TO_END - (time.monotonic() - _STARTED))))
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).absolute()
        work.mkdir(parents=True, exist_ok=True)
        bench = Bench(work, str(device), options.brain, options.prostate, chosen, epochs=10 if overview else 100)
        try:
            with bench.running:
                while waiting:
                    getattr(import_module(f"tools.benchmarks.{modules[waiting[0]]}"), waiting[0])(bench)
                    waiting.pop(0)
                signal.alarm(0)
        except TimeUp:
            raise SystemExit(f"Time is up. Not finished, and left to run by name: {' '.join(waiting)}") from None


if __name__ == "__main__":
    main()
