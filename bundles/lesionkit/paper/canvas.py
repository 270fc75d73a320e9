"""Journal figures: their size, their type and their files. Lengths are in points."""

import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lesionkit.files import replacing
from lesionkit.paper.prose import one_line
from lesionkit.process import quiet
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

MM = 72 / 25.4
ONE_COLUMN, TWO_COLUMNS = 85 * MM, 175 * MM
SMALL, LARGE = 7, 8
LINE = 1.3 * SMALL

_STYLE = {
    "font.size": SMALL,
    "axes.labelsize": LARGE,
    "axes.titlesize": LARGE,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "lesionkit",
}
_WITHOUT_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@contextmanager
def journal_style() -> Iterator[None]:
    """Figures are made and saved within it. A letter that the font lacks is still right in the SVG."""
    with style.context(["default", _STYLE]), quiet("fontTools"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def wrapped(text: str, width: float, size: float = SMALL) -> list[str]:
    font, text = FontProperties(size=size), one_line(text)
    letters = max(len(text), 1)
    while True:
        lines = textwrap.wrap(text, letters) or [""]
        widest = max(text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in lines)
        if widest <= width or letters == 1:
            return lines
        letters = max(min(letters - 1, int(max(map(len, lines)) * width / widest)), 1)


def new_figure(width: float, height: float) -> Figure:
    """With one pixel to a point."""
    return Figure(figsize=(width / 72, height / 72), dpi=72)


def save(figure: Figure, folder: Path, name: str) -> None:
    for kind, metadata in _WITHOUT_DATE.items():
        with replacing(folder / f"{name}.{kind}", durable=False) as stream:
            figure.savefig(stream, format=kind, metadata=metadata)
