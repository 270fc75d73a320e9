"""The choices that an importer leaves to the user. With an x in `use`, the file is a table for --series."""

from collections.abc import Collection, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from lesionkit.cohort.tables import read_table, table_file
from lesionkit.errors import UserError
from lesionkit.files import write_csv


class Doubt(NamedTuple):
    """One candidate for one choice."""

    patient_id: str
    study: str
    sequence: str
    series: str
    use: str
    description: str
    details: str
    doubt: str


def write_doubts(manifest: Path, doubts: Sequence[Doubt], given: Collection[Path]) -> list[str]:
    """A file that the user has worked on is never replaced: the next free number is used. Returns what to print."""
    lines, inputs = [], [table_file(table) for table in given]
    for number in count(1):
        file = manifest.with_name(f"{manifest.stem}_doubts{f'_{number}' if number > 1 else ''}.csv")
        if not file.exists():
            break
        if not any(map(file.samefile, inputs)):
            if _is_unmarked(file):
                break
            lines.append(f"{file} has been worked on, but your marks count only if you give it as --series.")
    if not doubts:
        file.unlink(missing_ok=True)
        return lines
    write_csv(file, pd.DataFrame(doubts))
    choices = len({(one.patient_id, "" if one.sequence == "study" else one.study, one.sequence) for one in doubts})
    tables = ",".join(map(str, [*given, file]))
    return [
        *lines,
        f"{choices} choice(s) are yours to make. In {file}, put an x under use in the rows that are right, "
        f'and run this again with --series "{tables}" --overwrite true.',
    ]


def _is_unmarked(file: Path) -> bool:
    try:
        return all(tuple(row) == Doubt._fields and not row["use"] for _, row in read_table(file, "doubt"))
    except UserError:
        return False
