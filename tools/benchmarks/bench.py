"""What every benchmark needs: cohorts, timed commands, and somewhere to put its figures."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lesionkit.bundle_folders import NAMES, bundle_folder
from lesionkit.files import write_json
from lesionkit.phantoms.cohort import write_phantoms

IDH, _, STAGE1, STAGE2 = NAMES


def _peak_gb(pid: int) -> float:
    """Of the main process, from Linux. `ru_maxrss` would count this process's memory as its child's."""
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(peak[1]) / 2**20 if peak else 0.0


class Finished(NamedTuple):
    seconds: float
    peak_host_gb: float
    folder: Path

    def training(self, member: str = "") -> dict[str, Any]:
        return json.loads((self.folder / "models" / member / "model.json").read_text())["training"]

    def rates(self) -> dict[str, float]:
        """Crops a second: over the whole command, and over its later epochs, validation and checkpoints included."""
        training = self.training()
        cases, history = training["cases"]["train"], training["history"]
        later = history[min(2, len(history) - 1) :]
        return {
            "whole command": cases * len(history) / self.seconds,
            "epochs": cases * len(later) / sum(epoch["seconds"] for epoch in later),
        }


@dataclass
class Bench:
    work: Path
    device: str
    brain: Path | None
    prostate: Path | None
    figures: dict[str, float] = field(default_factory=dict)

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    def note(self, name: str, value: float) -> None:
        self.figures[name] = value
        print(f"{value:10.2f}  {name}", flush=True)
        write_json(self.work / "figures.json", self.figures)

    def phantoms(self, bundle: str, cases: int) -> Path:
        folder = self.work / f"phantoms_{bundle}_{cases}"
        return folder / "manifest.csv" if folder.exists() else write_phantoms(bundle, folder, cases, seed=7)

    def timed(self, name: str, arguments: Sequence[str]) -> Finished:
        folder = self.work / name
        folder.mkdir(exist_ok=True)
        with (folder / "log.txt").open("w") as log:
            start = time.perf_counter()
            process = subprocess.Popen([sys.executable, *arguments], stdout=log, stderr=log)
            peak = 0.0
            while process.poll() is None:
                peak = max(peak, _peak_gb(process.pid))
                time.sleep(0.05)
        if process.returncode:
            raise SystemExit(f"{name} failed:\n{(folder / 'log.txt').read_text()[-3000:]}")
        return Finished(time.perf_counter() - start, peak, folder)

    def run(self, name: str, bundle: str, run_id: str, overlays: Sequence[str] = (), **settings: Any) -> Finished:
        """Through `python -m monai.bundle run`, as a user would."""
        configs, folder = bundle_folder(bundle) / "configs", self.work / name
        trains = run_id in ("training", "check", "cross_validation")
        files = [
            configs / ("train.json" if trains else "inference.json"),
            *(configs / f"variants/{o}.yaml" for o in overlays),
        ]
        places = {"model_dir": folder / "models", "output_dir": folder / "eval", "cache_dir": self.work / "cache"}
        settings = places | {"device": self.device} | ({"overwrite": True} if trains else {}) | settings
        options = [part for setting, value in settings.items() for part in (f"--{setting}", str(value))]
        return self.timed(
            name, ["-m", "monai.bundle", "run", run_id, "--config_file", str(list(map(str, files))), *options]
        )
