"""`lesionkit demo`: all four bundles, trained and applied on phantoms. The first uses `auto`, and the rest `tiny`."""

from itertools import count
from pathlib import Path

from lesionkit.bundle_folders import IDH, NAMES, STAGE1, STAGE2, bundle_folder
from lesionkit.errors import UserError
from lesionkit.files import read_json
from lesionkit.phantoms.cohort import write_phantoms
from lesionkit.workflows.auto.run import auto
from lesionkit.workflows.entry import INFERENCE, TRAIN, load_config
from lesionkit.workflows.inference import evaluation, inference
from lesionkit.workflows.results import METRICS, REPORT
from lesionkit.workflows.training import training

_TRAINING_CASES, _NEW_CASES = 72, 24
_QUICK_AUTO: dict = {"minutes": 1, "encoder": "none"}  # With no encoder, nothing is downloaded.


def run_demo(folder: Path | None = None) -> None:
    names = (Path("lesionkit_demo" if number == 1 else f"lesionkit_demo_{number}") for number in count(1))
    folder = (folder or next(name for name in names if not name.exists())).absolute()
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty. The demo goes in a new folder.")
    lines = []
    for name in NAMES:
        print(f"\n== {name}")
        bundle, own = bundle_folder(name), folder / name
        cohorts = folder / "phantoms" / name.removesuffix("_stage1").removesuffix("_stage2")
        if not cohorts.exists():
            write_phantoms(name, cohorts / "training", _TRAINING_CASES, seed=0)
            write_phantoms(name, cohorts / "new", _NEW_CASES, seed=1)
        places: dict = {"model_dir": own / "models", "cache_dir": folder / "cache"}
        more: dict = {"stage1_dir": folder / STAGE1 / "models"} if name == STAGE2 else {}
        more |= {"dataset_dir": cohorts / "training", "output_dir": own / "training"}
        if name == IDH:
            auto(load_config(bundle, TRAIN, **places, **more, **_QUICK_AUTO))
        else:
            training(load_config(bundle, TRAIN, [bundle / "configs/variants/tiny.yaml"], **places, **more))
        for workflow in (inference, evaluation):
            workflow(
                load_config(bundle, INFERENCE, dataset_dir=cohorts / "new", output_dir=own / "new_cases", **places)
            )
        metrics = read_json(own / "new_cases" / METRICS)
        score = f"AUC {metrics['auc']:.2f}" if "auc" in metrics else f"T2 MSE {metrics['mse']['t2']:.3f}"
        lines += [
            f"{name}, by {'auto' if name == IDH else 'training'}: {score} on new phantoms",
            *(f"  {own / part / REPORT}" for part in ("training", "new_cases")),
        ]
    print("\nDone. Scores on phantoms say nothing about real scans. The reports:", *lines, sep="\n")
    print("Next, open one in a browser. To go on with your own scans, see lesionkit run --help.")
