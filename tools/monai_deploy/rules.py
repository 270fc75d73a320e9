"""Which sequence a series is, going by its name and, for DICOM, its header."""

import re

import numpy as np
from pydicom import Dataset

from tools.monai_deploy.series import DicomSeries, Series

_AGENT = r"(ce|gd|gad\w*|km|[ck]ontrast\w*)"
_WITHOUT = r"(pre|non|no|without|wo|w o|ohne|sans|sin|senza|zonder)"
_WORDS = {
    "not a scan": r"seg\w*|mask|labels?|roi|loc|locali[sz]er|scout|survey|sub|subtract\w*|mip",
    "adc": r"d?adc|apparent diffusion coefficient",
    "exponential": r"eadc|exp|exponential",
    "other contrast": r"t2 ?star|swi|swan|hemo|gre|t2w? ffe|map|mapping|dwi|diff|perf\w*|dsc|dce|dyn\w*",
    "flair": r"flair|t2 ?flair|t2f|dark ?fluid",
    "inversion": r"tirm|stir",
    "t2": r"[es]?t2(w|wi)?",
    "t1": rf"[es]?t1(w|wi|n)?|t1w?(c|post|pre|{_AGENT})|mp ?rage|f?spgr|bravo",
    "before agent": rf"{_WITHOUT} ?{_AGENT}|t1n|t1w?pre|pre(?! op)|nativ\w*",
    "after agent": rf"t1w?c|(t1w?)?(post(?! op)|(post)?{_AGENT})",
    "perhaps agent": r"c",
    "not axial": r"sag|sagittal|cor|coronal",
}


def sequence_of(series: Series) -> str | None:
    """One of flair, t2, t1, t1c and adc, or None. No series can be a candidate for two."""
    name = _words(series.description)
    says = _meanings(name)
    header = series.header if isinstance(series, DicomSeries) else Dataset()
    if "not a scan" in says:
        return None
    if "adc" in says or "ADC" in (header.get("ImageType") or ()):
        return None if "exponential" in says else "adc"
    if "other contrast" in says or {"t1", "t2"} <= says:
        return None
    if "t1" in says:  # Before FLAIR, as a "T1 FLAIR" is a T1.
        return _kind_of_t1(name, header)
    if "flair" in says:
        return "flair"
    if "t2" in says and not says & {"inversion", "not axial"} and not _is_upright(header):
        return "t2"
    return None


def _words(description: str) -> str:
    text = re.sub(r"^sub-[a-z0-9]+_", "", description.lower())  # In BIDS that is the subject, not a subtraction.
    text = re.sub(r"\+ ?c(?![a-z])|(?<![a-z])c\+", " contrast ", text.replace("t2*", "t2star "))
    return " ".join(re.findall(r"[a-z0-9]+", text))


def _meanings(name: str) -> set[str]:
    return {meaning for meaning, words in _WORDS.items() if re.search(rf"\b({words})\b", name)}


def _kind_of_t1(name: str, header: Dataset) -> str | None:
    """None for a name that says both, or has a bare "C", which sites use for either."""
    rest, before = re.subn(rf"\b({_WORDS['before agent']})\b", "", name)
    says = _meanings(rest)
    if "after agent" in says:
        return None if before else "t1c"
    if "perhaps agent" in says:
        return None
    agent = str(header.get("ContrastBolusAgent") or "").strip().lower() not in ("", "no", "none")
    return "t1c" if agent and not before else "t1"


def _is_upright(header: Dataset) -> bool:
    """Whether the slices are nearer to sagittal or coronal than to axial. Enhanced DICOM nests the orientation."""
    groups = (*header.get("SharedFunctionalGroupsSequence", ()), *header.get("PerFrameFunctionalGroupsSequence", ()))
    for holder in (header, *(item for group in groups for item in group.get("PlaneOrientationSequence", ()))):
        if len(cosines := holder.get("ImageOrientationPatient") or ()) == 6:
            return bool(np.abs(np.cross(*np.array(cosines, dtype=float).reshape(2, 3))).argmax() != 2)
    return False
