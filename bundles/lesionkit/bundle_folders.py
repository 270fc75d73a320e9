"""Where the four bundles are."""

import sys
from functools import cache
from pathlib import Path

from lesionkit.errors import UserError, choice

NAMES = ("varivit_glioma_idh", "varivit_tumor_type", "vqvit_prostate_stage1", "vqvit_prostate_stage2")
IDH, TUMOR_TYPE, STAGE1, STAGE2 = NAMES
_SCRIPTS = {IDH: "idh_bundle", TUMOR_TYPE: "tumor_type_bundle", STAGE1: "stage1_bundle", STAGE2: "stage2_bundle"}


def bundle_folder(bundle: str | Path) -> Path:
    """The folder of a bundle given by name, or by path."""
    if (Path(bundle) / "configs" / "metadata.json").is_file():
        return Path(bundle).absolute()
    return shipped_bundle(choice("The bundle", str(bundle), NAMES))


def shipped_bundle(name: str) -> Path:
    """The copy that came with this library."""
    library = Path(__file__).resolve().parent
    # In a wheel, the bundles are inside the library. In a checkout, they are beside it.
    for folder in (library / "bundles" / name, library.parent / name):
        if folder.is_dir():
            return folder
    raise UserError(f"This copy of lesionkit does not carry {name}. Give the path of its folder.")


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
