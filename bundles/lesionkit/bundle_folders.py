"""Where the four bundles are."""

from pathlib import Path

from lesionkit.errors import UserError, choice

NAMES = ("varivit_glioma_idh", "varivit_tumor_type", "vqvit_prostate_stage1", "vqvit_prostate_stage2")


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
