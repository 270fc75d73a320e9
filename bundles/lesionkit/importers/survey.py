"""What an importer is asked for, and what it finds."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lesionkit.cohort.exclusions import Exclusion
from lesionkit.importers.doubts import Doubt
from lesionkit.importers.records import TableRow
from lesionkit.importers.tasks import LabelSource


class LeftOut(Exception):
    """A case that cannot have a row. Cases are counted by `reason`, and `detail` is shown beside each."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


@dataclass(frozen=True)
class ImportRequest:
    folder: Path
    task: LabelSource
    sequences: Sequence[str]
    tables: Sequence[Path] = ()
    masks: Path | None = None
    time_points: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)
    optional_sequences: Sequence[str] = ()
    classes: Sequence[str] = ()
    output: Path = Path("manifest.csv")
    series: Sequence[Path] = ()
    """Tables that choose series, in the place of the rules."""
    keep_unmarked: bool = False


@dataclass(frozen=True)
class Entry:
    """One row of the manifest, before it is labelled."""

    case_id: str
    patient_id: str
    cells: Mapping[str, str | Path]
    records: Sequence[TableRow] = ()
    """The rows of the tables that are about it."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """What is known with no table, under the tables' column names."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """Clinical cells from the scans' headers. They fill in what the tables leave blank."""


@dataclass
class Survey:
    records: Sequence[TableRow]
    entries: list[Entry] = field(default_factory=list)
    left_out: dict[str, list[Exclusion]] = field(default_factory=lambda: defaultdict(list))
    """By reason."""
    notes: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    series_lists: dict[Path, str] = field(default_factory=dict)
    """The text of files that the entries name, to be written with the manifest."""

    def leave_out(self, case_id: str, why: LeftOut) -> None:
        self.left_out[why.reason].append(Exclusion(case_id, why.reason, why.detail))


@dataclass(frozen=True)
class Importer:
    survey: Callable[[ImportRequest], Survey]
    tasks: Sequence[str]
    """The first is the default."""
    example: str
    """One of its files, for when none is found. Blank if their names do not matter."""
    label_tables: str
    """Where its labels are, for when none is found."""
    options: Sequence[str] = ()
    """The optional fields of `ImportRequest` that it heeds."""
    sequences: Sequence[str] = ()
    """All that it has. With none, any name will do."""
    not_clinical: str = ""
    """A pattern for the columns of its tables that are not about a case, and so are not kept."""
