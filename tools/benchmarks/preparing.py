"""Preparing one case on one core, beside stock MONAI transforms."""

import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial

import torch
from threadpoolctl import threadpool_limits

from lesionkit.bundle_folders import bundle_folder
from lesionkit.cohort.manifest import read_manifest
from lesionkit.imaging.dataset import CropDataset
from lesionkit.workflows.runner import TRAIN, load_config
from tools.benchmarks import stock_brain, stock_prostate
from tools.benchmarks.bench import IDH, STAGE2, Bench


def _milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def preparing(bench: Bench) -> None:
    """Ours includes its checks and writing the cache. Each figure is the mean over the cases of the best of three."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        _compare(bench, "brain", IDH, {"stock": stock_brain.prepare})
        peers = {
            "stock": partial(stock_prostate.prepare, crop_first=False),
            "stock, cropped first": partial(stock_prostate.prepare, crop_first=True),
        }
        _compare(bench, "prostate", STAGE2, peers)
    torch.set_num_threads(threads)


def _compare(bench: Bench, organ: str, bundle: str, peers: Mapping[str, Callable]) -> None:
    config = load_config(bundle_folder(bundle), TRAIN)
    real = getattr(bench, organ)
    times: dict[str, list[float]] = {name: [] for name in ("ours", "ours, cached", *peers)}
    for case in read_manifest(real or bench.phantoms(bundle, 6), config["sequences"], lambda row: None):
        tries = []
        for _ in range(3):
            with tempfile.TemporaryDirectory(dir=bench.work) as cache:
                cold, warm = (CropDataset([case], config["preprocessing"], cache, workers=1) for _ in range(2))
                works: list[Callable] = [
                    cold.prepare,
                    partial(warm.stored, case),
                    *(partial(peer, case.inputs) for peer in peers.values()),
                ]
                tries.append([_milliseconds(work) for work in works])
        for name, column in zip(times, zip(*tries, strict=True), strict=True):
            times[name].append(min(column))
    for name, values in times.items():
        bench.note(f"ms to prepare a {'real' if real else 'phantom'} {organ} case: {name}", statistics.mean(values))
