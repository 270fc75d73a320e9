"""What every benchmark needs: timed commands, and somewhere to put its figures."""

import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lesionkit.bundle_folders import bundle_folder
from lesionkit.files import read_json, write_json

from tools.benchmarks.trial import Trial


def peak_gb(pid: int) -> float:
    """Of the main process, from Linux. `ru_maxrss` would count this process's memory as its child's."""
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(peak[1]) / 2**20 if peak else 0.0


def seconds_for(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    work()
    return clock() - start


class Finished(NamedTuple):
    seconds: float
    peak_host_gb: float
    folder: Path

    def training(self, member: str = "") -> dict[str, Any]:
        return read_json(self.folder / "models" / member / "model.json")["training"]

    def metrics(self) -> dict[str, Any]:
        return read_json(self.folder / "eval" / "metrics.json")

    def rate(self, member: str = "") -> float:
        """Crops a second over the later epochs, validation and checkpoints included."""
        training = self.training(member)
        later = training["history"][min(2, len(training["history"]) - 1) :]
        return training["cases"]["train"] * len(later) / sum(epoch["seconds"] for epoch in later)


class Launched:
    """A command that is running, with its log in `folder`."""

    def __init__(self, folder: Path, command: Sequence[object]) -> None:
        folder.mkdir(exist_ok=True)
        self.folder, self._start = folder, time.perf_counter()
        with (folder / "log.txt").open("w") as log:
            self.process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)

    def wait(self, until: Callable[[], object] = lambda: False) -> Finished:
        peak = 0.0
        while self.process.poll() is None and not until():
            peak = max(peak, peak_gb(self.process.pid))
            time.sleep(0.02)
        if self.process.returncode:
            raise SystemExit(f"{self.folder.name} failed:\n{(self.folder / 'log.txt').read_text()[-3000:]}")
        return Finished(time.perf_counter() - self._start, peak, self.folder)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


@dataclass
class Bench:
    work: Path
    device: str
    brain: Path | None
    prostate: Path | None
    trial: Trial
    epochs: int
    """Of the paper-size runs on a GPU."""
    figures: dict[str, float] = field(default_factory=dict)
    running: ExitStack = field(default_factory=ExitStack)
    """Closing it stops every job."""

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    def note(self, name: str, value: float) -> None:
        self.figures[name] = value
        print(f"{value:10.3f}  {name}", flush=True)
        write_json(self.work / "figures.json", self.figures)

    def launch(self, name: str, *command: object) -> Launched:
        job = Launched(self.work / name, command)
        self.running.callback(job.stop)
        return job

    def start(self, name: str, bundle: str, run_id: str, overlays: Sequence[str] = (), /, **settings: Any) -> Launched:
        """Through `python -m monai.bundle run`, as a user would."""
        configs, folder = bundle_folder(bundle) / "configs", self.work / name
        trains = run_id in ("training", "check", "cross_validation", "auto")
        files = [
            configs / ("train.json" if trains else "inference.json"),
            *(configs / f"variants/{o}.yaml" for o in overlays),
        ]
        places = {"model_dir": folder / "models", "output_dir": folder / "eval", "cache_dir": self.work / "cache"}
        if trains:
            shutil.rmtree(folder, ignore_errors=True)  # It would otherwise resume a run that was cut short.
        options = [
            part for key, value in (places | {"device": self.device} | settings).items() for part in (f"--{key}", value)
        ]
        runner = (sys.executable, "-m", "monai.bundle", "run", run_id)
        return self.launch(name, *runner, "--config_file", list(map(str, files)), *options)

    def run(self, name: str, bundle: str, run_id: str, overlays: Sequence[str] = (), /, **settings: Any) -> Finished:
        return self.start(name, bundle, run_id, overlays, **settings).wait()
