"""An offline HTML page, made of sections of text, tables and pictures."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import jinja2
import pandas as pd
from lesionkit.files import FOLDERS_IN_TEXT, write_text


@dataclass
class PageTable:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    """A short row ends in a remark, which spans the other columns."""
    caption: str = ""
    numeric: bool = True
    """Whether all columns but the first hold figures."""
    names_cases: bool = False

    @property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, columns=list(self.header))


@dataclass
class Picture:
    content: bytes
    title: str
    caption: str = ""
    status: str = ""

    @property
    def uri(self) -> str:
        kind = "png" if self.content.startswith(b"\x89PNG") else "jpeg"
        return f"data:image/{kind};base64,{base64.b64encode(self.content).decode()}"


@dataclass
class Section:
    title: str
    text: Sequence[str] = ()
    tables: Sequence[PageTable] = ()
    pictures: Sequence[Picture] = ()
    names_cases: bool = False


@dataclass
class Page:
    title: str
    answer: str
    details: Sequence[str] = ()
    warnings: Sequence[str] = ()
    sections: list[Section] = field(default_factory=list)
    links: Sequence[tuple[str, str]] = ()
    names_cases: bool = True

    def without_cases(self) -> "Page":
        """A copy to share. A warning's first line is the part that names nobody."""
        sections = [
            replace(section, tables=[table for table in section.tables if not table.names_cases])
            for section in self.sections
            if not section.names_cases
        ]
        warnings = [warning.partition("\n")[0] for warning in self.warnings]
        return replace(self, warnings=warnings, sections=sections, names_cases=False)

    def write(self, path: Path) -> None:
        loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
        environment = jinja2.Environment(
            loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=_without_folders
        )
        write_text(path, environment.get_template("page.html").render(page=self))


def _without_folders(value: object) -> object:
    """A page travels, and folders are often named after patients or users."""
    return FOLDERS_IN_TEXT.sub("", value) if isinstance(value, str) and not value.startswith("data:") else value


def number(value: float | None, signed: bool = False) -> str:
    if value is None or not math.isfinite(value):
        return "undefined"
    return f"{value:+.3f}" if signed else f"{value:.3f}"


def with_interval(value: float | None, interval: Sequence[float] | None, signed: bool = False) -> str:
    if not interval or number(value) == "undefined":
        return number(value, signed)
    return f"{number(value, signed)} ({number(interval[0], signed)} to {number(interval[1], signed)})"


def with_spread(mean: float | None, spread: float | None) -> str:
    return number(mean) if number(spread) == "undefined" else f"{number(mean)} ± {number(spread)}"
