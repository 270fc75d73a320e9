"""The last lines of a run, which say what to do next."""

import shlex
from pathlib import Path

from lesionkit.bundle_folders import STAGE1, STAGE2, bundle_argument
from lesionkit.errors import short_path
from lesionkit.workflows.config import Config

_TRAINS = ("auto", "training", "cross_validation")
_AFTER = {
    "domain_shift": "Next, read how each domain's model scores on the others, which is in the results.",
    "validate": "Next, for a true test, run evaluation on patients that the model has not seen.",
    "inference": "Next, read the column message in predictions.csv. If you have labels, run evaluation to score them.",
    "evaluation": "Next, read the results, starting with any warnings.",
    "robustness": "Next, see in robustness.csv how much each kind of noise lowers the scores.",
    "explain": "Next, look at the pictures, or lay the NIfTI maps over the scans in a viewer.",
}


def next_step(run_id: str, config: Config) -> str:
    def place(name: str) -> str:
        return shlex.quote(short_path(Path(config[name])))

    is_stage1 = config["bundle_name"] == STAGE1
    if run_id == "check":
        first = "training" if is_stage1 else "auto"
        return f"Next, if the crops look right, give the same command with {first} in place of check."
    if is_stage1 and run_id in (*_TRAINS, "domain_shift"):
        return f"Next, run {run_id} of {STAGE2} on the same manifest, and add:\n  --stage1_dir {place('model_dir')}"
    if run_id in _TRAINS:
        bundle = shlex.quote(bundle_argument(Path(config["bundle_root"]), config["bundle_name"]))
        results = "report. The figures for a paper are beside it, in paper/" if config["report"] else "scores"
        return (
            f"Next, read the {results}. To predict new cases:\n"
            f"  lesionkit run {bundle} inference --manifest NEW.csv --output_dir predictions \\\n"
            f"    --model_dir {place('model_dir')}"
        )
    return _AFTER.get(run_id, "")
