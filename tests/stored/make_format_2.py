"""How `format_2/` was made. Run it only in a checkout of 0.2.0 (commit ec23e5e): `python make_format_2.py FOLDER`."""

import json
import shutil
import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import torch
from lesionkit.learners.gradient.handlers import ShowProgress

from tests.helpers import BUNDLES, IDH, SMALL, run

RUNS = {
    "features": ("cross_validation", {"overlays": ["features"], "encoder": "none", "folds": 3}),
    "auto": ("auto", {"encoder": "none", "folds": 3}),
    "interrupted": ("training", {name: value for name, value in SMALL.items() if name != "manifest"}),
}


def main(folder, scratch):
    torch.set_num_threads(1)
    report = ShowProgress._report

    def stop(self, trainer):
        if trainer.state.epoch == 3:
            raise KeyboardInterrupt
        report(self, trainer)

    for name, (run_id, settings) in RUNS.items():
        with patch.object(ShowProgress, "_report", stop), suppress(KeyboardInterrupt, SystemExit):
            run(IDH, run_id, scratch / name, manifest=SMALL["manifest"], checkpoint_seconds=0, **settings)
        shutil.copytree(scratch / name / "models", folder / name / "models", ignore=shutil.ignore_patterns(".lock"))
        if name == "interrupted":
            run(IDH, run_id, scratch / name, manifest=SMALL["manifest"], **settings)
        run(IDH, "inference", scratch / name, manifest=SMALL["manifest"])
        shutil.copy(scratch / name / "eval/predictions.csv", folder / name / "expected.csv")
    (folder / "commands.json").write_text(json.dumps(RUNS, indent=2))
    with zipfile.ZipFile(folder / "bundles.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted([*BUNDLES.glob("v*/configs/*.json"), *BUNDLES.glob("v*/scripts/*.py")]):
            archive.write(file, file.relative_to(BUNDLES))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).absolute(), Path(scratch))
