"""Which sequence a series is, going by its name and header: the rules of the importer and of MONAI Deploy."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Protocol, TypeVar

from lesionkit.importers.pacs.headers import is_upright, text_of
from lesionkit.importers.pacs.series import DicomSeries
from lesionkit.importers.series_names import sequence_named

_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7."
_PICTURES = {"LOCALIZER", "SCREEN SAVE", "PROJECTION IMAGE", "MIP", "MNIP", "MIN IP"}
_NOT_MAGNITUDE = {"P", "PHASE", "PHASE MAP", "IMAGINARY"}


class Described(Protocol):
    @property
    def description(self) -> str: ...


Scan = TypeVar("Scan", bound=Described)


def is_picture(series: DicomSeries) -> bool:
    """A localizer, a projection or a screenshot, whatever it is called."""
    is_capture = f"{text_of(series.header, 'SOPClassUID')}.".startswith(_SECONDARY_CAPTURE)
    return is_capture or not _PICTURES.isdisjoint(series.kind)


def sequence_of(series: Described, sequences: Collection[str] = ()) -> str | None:
    """One of flair, t2, t1, t1c, adc and a model's `sequences`, or None. No series can be a candidate for two."""
    if not isinstance(series, DicomSeries):
        sequence = sequence_named(series.description, sequences=sequences)
    elif is_picture(series) or not _NOT_MAGNITUDE.isdisjoint(series.kind) or "EADC" in series.kind:
        return None
    else:
        agent = text_of(series.header, "ContrastBolusAgent").lower() not in ("", "no", "none")
        sequence = sequence_named(series.description, agent, "ADC" in series.kind, sequences)
        if sequence == "t2" and is_upright(series.header):
            return None
    return None if sequence == "mask" else sequence


def candidates_for(
    sequences: Sequence[str], found: Sequence[Scan], named: Mapping[str, Sequence[Scan]]
) -> dict[str, list[Scan]]:
    """What the user `named` takes the place of the rules, and a series named as one sequence is no other."""
    taken = [called[0] for called in named.values() if len(called) == 1]
    candidates: dict[str, list[Scan]] = {sequence: list(named.get(sequence, ())) for sequence in sequences}
    for series in found:
        if series not in taken and (sequence := sequence_of(series, sequences)) in candidates.keys() - named.keys():
            candidates[str(sequence)].append(series)
    return candidates


def differ(series: Iterable[DicomSeries], *keywords: str) -> bool:
    return len({tuple(text_of(one.header, keyword) for keyword in keywords) for one in series}) > 1
