"""One series for each of a model's sequences, or an error that lists the candidates."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from lesionkit.errors import UserError, choice, listing
from lesionkit.importers.pacs.rules import candidates_for, differ
from lesionkit.importers.pacs.series import DicomSeries

from tools.monai_deploy.series import Series, find_series

_MOST_LISTED = 60


def choose_series(
    study: Path | None, sequences: Sequence[str], named: Mapping[str, str], optional: Collection[str] = ()
) -> dict[str, Series]:
    """An `optional` sequence is left out if no series fits it, or if it is `named` as a blank."""
    for sequence, name in named.items():
        choice("A sequence in --series", sequence, sequences)
        if not name and sequence not in optional:
            raise UserError(f"This model cannot do without {sequence}. Name its series, as in --series {sequence}=10.")
    required = [sequence for sequence in sequences if sequence not in optional]
    if study is None and not (any(named.values()) and named.keys() >= set(required)):
        raise UserError(
            f"Give the study's folder as --input, or a path for each of {', '.join(required or sequences)}."
        )
    found = find_series(study) if study else []
    chosen, problems, missing = {}, {}, False
    called = {sequence: _called(name, found) if name else [] for sequence, name in named.items()}
    for sequence, candidates in candidates_for(sequences, found, called).items():
        wanted = f"{sequence}={named[sequence]}" if sequence in named else sequence
        if len(candidates) == 1:
            chosen[sequence] = candidates[0]
        elif candidates:
            problems[sequence] = f"{len(candidates)} series fit {wanted}:{listing(candidates, _MOST_LISTED)}"
        elif named.get(sequence) or sequence in required:
            problems[sequence], missing = f"No series fits {wanted}.", True
    if not (chosen or problems):
        problems[sequences[0]], missing = f"No series fits any of {', '.join(sequences)}.", True
    if problems:
        held = [f"{study} holds:{listing(found, _MOST_LISTED)}"] if missing and found else []
        unsettled = " ".join(f"{sequence}=NAME" for sequence in problems)
        hint = f"Choose with --series {unsettled}, where NAME is a series' number, UID or description, or a path."
        raise UserError("\n".join([*problems.values(), *held, hint]))
    _require_one_examination(chosen, all_named=chosen.keys() <= named.keys())
    return chosen


def _called(name: str, found: Sequence[Series]) -> list[Series]:
    matches = [series for series in found if name in series.names]
    return find_series(Path(name)) if not matches and Path(name).exists() else matches


def _require_one_examination(chosen: Mapping[str, Series], all_named: bool) -> None:
    dicom = {sequence: series for sequence, series in chosen.items() if isinstance(series, DicomSeries)}
    listed = listing(f"{sequence}: {series}" for sequence, series in dicom.items())
    if differ(dicom.values(), "PatientID", "StudyInstanceUID"):
        raise UserError(f"These series are not of one patient's one study:{listed}")
    if differ(dicom.values(), "FrameOfReferenceUID") and not all_named:
        raise UserError(
            f"These series have different frames of reference, so one position may be different places in them:{listed}"
            "\nIf you know that they are aligned, name every one with --series."
        )
