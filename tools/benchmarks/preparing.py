"""Preparing one case on one core, beside stock MONAI transforms."""

import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from lesionkit.bundle_folders import bundle_folder
from lesionkit.cohort.case import Case
from lesionkit.imaging.dataset import CropDataset
from lesionkit.imaging.loading import read_volume
from lesionkit.imaging.nifti import write_nifti
from lesionkit.imaging.prepare.step import with_preparation
from lesionkit.imaging.resample import resample
from lesionkit.imaging.volume import Grid
from lesionkit.workflows.entry import TRAIN, load_config
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

from tools.benchmarks import stock_brain, stock_prostate
from tools.benchmarks.bench import Bench, seconds_for
from tools.benchmarks.cohorts import BRAIN, PROSTATE, Organ, sample

PEERS: dict[Organ, dict[str, Callable]] = {
    BRAIN: {"stock": stock_brain.prepare},
    PROSTATE: {
        "stock": partial(stock_prostate.prepare, crop_first=False),
        "stock, cropped first": partial(stock_prostate.prepare, crop_first=True),
    },
}
# Spacing in mm, shape, and how many degrees further each sequence is tilted than the one before.
_GRIDS = [
    (BRAIN, (0.45, 0.45, 5.0), (512, 512, 30), 0),
    (BRAIN, (0.6, 0.6, 0.6), (400, 400, 260), 0),
    (BRAIN, (1.0, 1.0, 1.0), (240, 240, 155), 3),
    (PROSTATE, (0.3, 0.3, 3.0), (640, 640, 24), 0),
    (PROSTATE, (0.3, 0.3, 3.0), (640, 640, 24), 3),
]


def preparing(bench: Bench) -> None:
    """Ours includes its checks and writing the cache. Each figure is the mean over the cases of the best of three."""
    for organ in (BRAIN, PROSTATE):
        kind = "real" if getattr(bench, organ.name) else "phantom"
        _compare(bench, organ, sample(bench, organ), f"a {kind} {organ.name} case")


def grids(bench: Bench) -> None:
    """The first case again, as NIfTI on other grids."""
    for organ, spacing, shape, degrees in _GRIDS:
        case, files = sample(bench, organ)[0], {}
        for turn, name in enumerate(name for name in (*organ.sequences, "mask") if name in case.inputs):
            scan = read_volume(case.inputs[name]).canonical()
            tilt = Rotation.from_euler("xyz", [turn * degrees] * 3, degrees=True).as_matrix()
            grid = Grid.around(scan.grid.center, scan.axes @ tilt, spacing, shape)
            files[name] = bench.work / f"regridded_{name}.nii.gz"
            values = np.nan_to_num(resample(scan, grid, order=int(name != "mask"))[0])
            write_nifti(files[name], values.astype(np.int16), grid.affine)
        moved = replace(case, inputs={**case.inputs, **{name: str(path) for name, path in files.items()}})
        _compare(bench, organ, [moved], f"a {organ.name} case of {shape}{', tilted' if degrees else ''}")


@contextmanager
def one_core() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield
    torch.set_num_threads(threads)


@one_core()
def _compare(bench: Bench, organ: Organ, cases: Sequence[Case], what: str) -> None:
    steps, peers = load_config(bundle_folder(organ.bundle), TRAIN)["preprocessing"], PEERS[organ]
    preprocessing = with_preparation(steps, "auto", None, None)
    times: dict[str, list[float]] = {name: [] for name in ("ours", "ours, cached", *peers)}
    for case in cases:
        tries = []
        for _ in range(3):
            with tempfile.TemporaryDirectory(dir=bench.work) as cache:
                cold, warm = (CropDataset([case], preprocessing, cache, workers=1) for _ in range(2))
                works: list[Callable] = [
                    cold.prepare,
                    partial(warm.stored, case),
                    *(partial(peer, case.inputs) for peer in peers.values()),
                ]
                tries.append([seconds_for(work) for work in works])
        for name, column in zip(times, zip(*tries, strict=True), strict=True):
            times[name].append(min(column))
    for name, values in times.items():
        bench.note(f"ms to prepare {what}: {name}", 1000 * statistics.mean(values))
