"""One series for each of a model's sequences, or an error that lists the candidates."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from lesionkit.errors import UserError, choice, listing
from tools.monai_deploy.rules import sequence_of
from tools.monai_deploy.series import DicomSeries, Series, find_series

_MOST_LISTED = 60


def choose_series(study: Path | None, sequences: Sequence[str], named: Mapping[str, str]) -> dict[str, Series]:
    for sequence in named:
        choice("A sequence in --series", sequence, sequences)
    if study is None and set(named) != set(sequences):
        raise UserError(f"Give the study's folder as --input, or a path for each of {', '.join(sequences)}.")
    found = find_series(study) if study else []
    chosen, problems, missing = {}, [], False
    for sequence in sequences:
        if sequence in named:
            candidates, wanted = _called(named[sequence], found), f"{sequence}={named[sequence]}"
        else:
            candidates, wanted = [series for series in found if sequence_of(series) == sequence], sequence
        if len(candidates) == 1:
            chosen[sequence] = candidates[0]
        elif candidates:
            problems.append(f"{len(candidates)} series fit {wanted}:{listing(candidates, _MOST_LISTED)}")
        else:
            problems.append(f"No series fits {wanted}.")
            missing = True
    if missing and found:
        problems.append(f"{study} holds:{listing(found, _MOST_LISTED)}")
    if problems:
        unsettled = " ".join(f"{sequence}=NAME" for sequence in sequences if sequence not in chosen)
        hint = f"Choose with --series {unsettled}, where NAME is a series' number, UID or description, or a path."
        raise UserError("\n".join([*problems, hint]))
    _require_one_examination(chosen, all_named=set(named) == set(sequences))
    return chosen


def _called(name: str, found: Sequence[Series]) -> list[Series]:
    matches = [series for series in found if name in series.names]
    return find_series(Path(name)) if not matches and Path(name).exists() else matches


def _require_one_examination(chosen: Mapping[str, Series], all_named: bool) -> None:
    dicom = {sequence: series for sequence, series in chosen.items() if isinstance(series, DicomSeries)}

    def differ(*keywords: str) -> bool:
        return len({tuple(str(series.header.get(key)) for key in keywords) for series in dicom.values()}) > 1

    listed = listing(f"{sequence}: {series}" for sequence, series in dicom.items())
    if differ("PatientID", "StudyInstanceUID"):
        raise UserError(f"These series are not of one patient's one study:{listed}")
    if differ("FrameOfReferenceUID") and not all_named:
        raise UserError(
            f"These series have different frames of reference, so one position may be different places in them:{listed}"
            "\nIf you know that they are aligned, name every one with --series."
        )
