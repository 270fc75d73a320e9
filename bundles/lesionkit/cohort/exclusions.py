"""The cases that an importer left out. They lie beside its manifest, and count for that manifest alone."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from lesionkit.cohort.case import Case
from lesionkit.cohort.patients import patient_key
from lesionkit.cohort.tables import read_table, table_file
from lesionkit.errors import UserError
from lesionkit.files import digest, write_csv
from lesionkit.findings import warn

_STAMP = "manifest_hash"


class Exclusion(NamedTuple):
    case_id: str
    reason: str
    """It names no case, so that counts by reason can be published."""
    detail: str = ""


def reason_in_full(stored: Mapping[str, str]) -> str:
    return f"{stored['reason']}: {stored['detail']}" if stored["detail"] else stored["reason"]


def exclusions_file(manifest: Path) -> Path:
    file = table_file(manifest)
    return file.with_name(f"{file.stem}_excluded.csv")


def _stamp(rows: Iterable[tuple[str, str]]) -> str:
    """Of the cases and their patients, so that labels can be mended. Its letter keeps it text in a spreadsheet."""
    return "m" + digest(sorted((patient_key(case), patient_key(patient)) for case, patient in rows))


def write_exclusions(manifest: Path, rows: Iterable[tuple[str, str]], left_out: Sequence[Exclusion]) -> None:
    """`rows` are the manifest's case and patient ids."""
    table = pd.DataFrame(left_out, columns=Exclusion._fields).assign(**{_STAMP: _stamp(rows)})
    write_csv(exclusions_file(manifest), table)


def require_replaceable(file: Path) -> None:
    try:
        if file.exists():
            read_table(file, _STAMP)
    except UserError:
        raise UserError(f"The import would replace {file}, which it did not write. Choose another --output.") from None


def import_stage(manifests: Sequence[Path], cases: Sequence[Case]) -> dict[str, Any] | None:
    """The way from the importer's folder to `cases`, which are all the manifests' rows. None if nothing is known."""
    left_out = [
        exclusion
        for index, manifest in enumerate(manifests)
        for exclusion in _read(manifest.expanduser(), [case for case in cases if case.manifest == index])
    ]
    if not left_out:
        return None
    return {
        "found": len(cases) + len(left_out),
        "left_out": len(left_out),
        "in_manifest": len(cases),
        "reasons": dict(Counter(one.reason for one in left_out).most_common()),
        "excluded": [one._asdict() for one in left_out],
    }


def _read(manifest: Path, cases: Sequence[Case]) -> list[Exclusion]:
    if not (file := exclusions_file(manifest)).is_file():
        return []
    stamp = _stamp((case.case_id, case.patient_id) for case in cases)
    try:
        rows = [row for _, row in read_table(file, _STAMP)]
        if all(row[_STAMP] == stamp for row in rows):
            return [Exclusion(*(row[name] for name in Exclusion._fields)) for row in rows]
    except (UserError, KeyError):
        pass
    warn(
        "The list of cases that the import left out does not belong to the manifest as it now is, so it is not "
        "counted. Import the cohort again, or remove the list.",
        [file.name],
    )
    return []
