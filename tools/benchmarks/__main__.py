"""Time lesionkit beside stock MONAI, in one run."""

import argparse
import tempfile
from pathlib import Path

from lesionkit.training.devices import choose_device, device_name
from tools.benchmarks import predicting, preparing, scaling, training
from tools.benchmarks.bench import Bench

BENCHMARKS = {
    one.__name__: one
    for one in (
        preparing.preparing,
        training.brain,
        training.brain_variants,
        training.study,
        training.prostate,
        predicting.predicting,
        scaling.scaling,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--brain", type=Path, help="a manifest of real brain scans to prepare, in place of phantoms")
    parser.add_argument("--prostate", type=Path, help="the same for prostate, with lesions given as points")
    parser.add_argument("--work", type=Path, help="a folder to keep cohorts, logs and figures.json in")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark {', '.join(unknown)}")
    device = choose_device(options.device)
    print(f"Device: {device_name(device)}")
    usual = ["brain", "prostate"] if device.type == "cuda" else ["preparing", "brain", "brain_variants"]
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).absolute()
        work.mkdir(parents=True, exist_ok=True)
        bench = Bench(work, str(device), options.brain, options.prostate)
        for name in options.names or usual:
            BENCHMARKS[name](bench)


if __name__ == "__main__":
    main()
