"""Trains in forked children, which spares an import each, and kills each at a random moment before resuming it."""

import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import torch

from tests.helpers import IDH, SMALL, run


def train(folder, manifest, kill_after=None):
    if not (child := os.fork()):
        try:
            settings = SMALL | {"manifest": manifest, "epochs": 12, "checkpoint_seconds": 0, "workers": 2}
            run(IDH, "training", folder, cache_dir=folder / "cache", **settings)
        except SystemExit as stopped:
            print(stopped, file=sys.stderr)
            os._exit(0 if "already holds a finished model" in str(stopped) else 1)
        os._exit(0)
    if kill_after is not None:
        time.sleep(kill_after)
        os.kill(child, signal.SIGKILL)
    return os.waitpid(child, 0)[1]


def main(folder, manifest, kills):
    torch.set_num_threads(1)
    start = time.monotonic()
    assert train(folder / "unbroken", manifest) == 0
    duration, rng = time.monotonic() - start, random.Random(0)
    for number in range(kills):
        place = folder / f"killed{number}"
        train(place, manifest, kill_after=duration * (number + rng.random()) / kills)
        time.sleep(0.2)  # For its workers to notice.
        assert train(place, manifest) == 0
        shutil.rmtree(place / "cache")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
