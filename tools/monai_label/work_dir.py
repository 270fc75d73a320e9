"""The folder that Label takes for the app's own."""

import re
from pathlib import Path

from lesionkit.errors import UserError
from lesionkit.files import write_text


def write_main(work_dir: Path) -> None:
    """Label writes its logs beside the app's main.py, so that file goes where the user's files are."""
    path = work_dir / "main.py"
    if path.exists() and not re.fullmatch(rb"from tools\.monai_label\.app import \w+\n", path.read_bytes()):
        raise UserError(f"{path} is not this app's, and would be written over. Choose another --work_dir.")
    write_text(path, "from tools.monai_label.app import LabelApp\n")
