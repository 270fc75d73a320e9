"""Where the four bundles are."""

import inspect
import sys
from pathlib import Path
from typing import Any

from lesionkit.errors import UserError, choice

NAMES = ("varivit_glioma_idh", "varivit_tumor_type", "vqvit_prostate_stage1", "vqvit_prostate_stage2")
IDH, TUMOR_TYPE, STAGE1, STAGE2 = NAMES


def bundle_folder(bundle: str | Path) -> Path:
    """The folder of a bundle given by name, or by path."""
    if (Path(bundle) / "configs" / "metadata.json").is_file():
        return Path(bundle).absolute()
    name = choice("The bundle", str(bundle), NAMES)
    library = Path(__file__).resolve().parent
    # In a wheel, the bundles are inside the library. In a checkout, they are beside it.
    for folder in (library / "bundles" / name, library.parent / name):
        if folder.is_dir():
            return folder
    raise UserError(f"This copy of lesionkit does not carry {name}. Give the path of its folder.")


def make_importable(bundle_root: Path) -> None:
    """MONAI's runner does this too: a bundle's `scripts` is found through its root."""
    if str(bundle_root) not in sys.path:
        sys.path.insert(1, str(bundle_root))


def calling_workflow() -> Any:
    """The `ConfigWorkflow` that is building a component now, if any. MONAI gives a component no other way to it."""
    from monai.bundle import ConfigWorkflow

    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), ConfigWorkflow):
        frame = frame.f_back
    return frame and frame.f_locals["self"]


def own_root(script: str) -> str:
    """The default `bundle_root`. Two copies of a bundle share their module names, so the config's place comes first."""
    workflow = calling_workflow()
    return str((workflow.config_root_path if workflow else Path(script).parent).absolute().parent)
