"""Where the four bundles are, and where they keep their work."""

import json
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from lesionkit.errors import UserError, choice

NAMES = ("varivit_glioma_idh", "varivit_tumor_type", "vqvit_prostate_stage1", "vqvit_prostate_stage2")
IDH, TUMOR_TYPE, STAGE1, STAGE2 = NAMES
TRAIN, INFERENCE = "train.json", "inference.json"
_RUNS = "lesionkit_runs"
_SCRIPTS = {IDH: "idh_bundle", TUMOR_TYPE: "tumor_type_bundle", STAGE1: "stage1_bundle", STAGE2: "stage2_bundle"}


def bundle_folder(bundle: str | Path) -> Path:
    """The folder of a bundle given by name, or by path."""
    if (Path(bundle) / "configs" / "metadata.json").is_file():
        return Path(bundle).absolute()
    if bundle not in NAMES and (Path(bundle).exists() or len(Path(bundle).parts) > 1):
        inside = [found.parents[1] for found in sorted(Path(bundle).glob("*/configs/metadata.json"))]
        near = f" Did you mean {inside[0]}?" if inside else ""
        raise UserError(f"{bundle} is not a bundle's folder: it has no configs/metadata.json.{near}")
    return shipped_bundle(choice("The bundle", str(bundle), NAMES))


def shipped_bundle(name: str) -> Path:
    """The copy that came with this library."""
    library = Path(__file__).resolve().parent
    # In a wheel, the bundles are inside the library. In a checkout, they are beside it.
    for folder in (library / "bundles" / name, library.parent / name):
        if folder.is_dir():
            return folder
    raise UserError(f"This copy of lesionkit does not carry {name}. Give the path of its folder.")


def bundle_argument(root: Path, name: str) -> str:
    """How a command names the bundle in `root`."""
    with suppress(UserError):
        if bundle_folder(name).resolve() == root.resolve():
            return name
    return str(root)


def is_installed(root: Path) -> bool:
    """Whether a bundle came in a wheel. An upgrade would then delete whatever was stored in it."""
    return (root.resolve().parent.parent / Path(__file__).name).is_file()


def default_places(root: Path) -> dict[str, Path]:
    """Those that the configs give, or, for an installed bundle, places in the current folder."""
    data, home = (Path.cwd(), Path.cwd() / _RUNS / root.name) if is_installed(root) else (root / "data", root)
    return {
        "dataset_dir": data,
        "manifest": data / "manifest.csv",
        "model_dir": home / "models",
        "output_dir": home / "eval",
        "stage1_dir": home.parent / STAGE1 / "models",
    }


def todays_bundle(root: Path) -> tuple[Path, dict[str, Any]]:
    """The folder to run, with settings. The models of a pack of 0.1 are stored data, but its code is old."""
    try:
        config = json.loads((root / "configs" / INFERENCE).read_bytes())
        if "assembly" in config:
            return root, {}
        name = config["bundle_name"]
    except (FileNotFoundError, KeyError, ValueError):
        raise UserError(f"{root} is not a lesionkit bundle: its configs/{INFERENCE} is missing or not ours.") from None
    make_importable(root, last=True)
    own = {"model_dir": root / "models", "output_dir": root / "eval"}
    return shipped_bundle(name), own | {key: config[key] for key in config.keys() & {"flip_averaging"}}


def make_importable(bundle_root: Path, last: bool = False) -> None:
    """MONAI's runner does this too: a bundle's `scripts` is found through its root."""
    if str(bundle_root) not in sys.path:
        sys.path.insert(len(sys.path) if last else 1, str(bundle_root))


def find_bundle(name: str) -> Path:
    """The copy of a bundle that is on the path, as a pack in use is, or else the library's own."""
    for place in map(Path, sys.path):
        if (place / "scripts" / f"{_SCRIPTS[name]}.py").is_file() and (place / "configs" / "evaluate.json").is_file():
            return place.absolute()
    return shipped_bundle(name)


@cache
def bundle_script(name: str) -> str:
    """The module in which a bundle spells its classes and names its networks, made importable."""
    make_importable(find_bundle(choice("The bundle", name, NAMES)))
    return f"scripts.{_SCRIPTS[name]}"
