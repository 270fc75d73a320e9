"""Noticing a column that may say who the patient is, under a header that we do not know."""

import re
from collections.abc import Sequence

from lesionkit.cohort.patients import is_placeholder, patient_key
from lesionkit.cohort.tables import plain_name

_ID = "(id|ids|uid|uuid|no|nr|num|number|code|name|key|ref|identifier|hash|pseudonym)"
_PERSON = "(patient(en|e|s)?|paciente|paziente|subjects?|subj|participant|person|proband|individual|donor|pat|pt)"
_NAMES_A_PERSON = re.compile(
    rf"(.+_)?{_PERSON}(_?(study_)?{_ID}(_.+)?)?|{_ID}_(.+_)?{_PERSON}|(.+_)?(mrn|pid|ssn|empi|nhs|pseudonym)(_.+)?"
    rf"|(hospital|record|chart|anon|anonymi[sz]ed|pseudo)_?(id|no|nr|num|number)|(full|last|family|sur)_?name|initials"
)
_NAMES_AN_ID = re.compile(rf"(.+_)?{_ID}|{_ID}_.+|[a-z]+_?id")
_CLINICAL = re.compile(
    r"(^|_)(age|sex|gender|grade|who_cns|stage|tnm|site|cent(er|re)|institution|hospital|zone|side|location|notes?"
    r"|comments?|remarks?|expected|date|time|timepoint|years?|months?|weeks?|days?|visit|session|lesions?|findings?|fid"
    r"|series|slices?|scanner|vendor|manufacturer|model|protocol|field|reader|rater|batch|cohort|dataset|fold|psad?"
    r"|pirads|score|kps|ecog|os|pfs|survival|size|volume|diameter|weight|height|dose|count|mm|ml|cc|status|diagnosis"
    r"|histology|icd\w*|idh\d?|mgmt|mutation|variant|class|label|type|steroid|thyroid|opioid|fluid|solid|valid|b)(_|$)"
)
_NOT_AN_ID = re.compile(
    r"[-+]?\d*[.,]\d+|\d{1,4}([-./])\d\d?\1\d{1,4}([ T].*)?|(19|20)\d\d([01]\d[0-3]\d)?"  # A measure, a date, a year.
    r"|\d+([.,]\d+)? ?[a-z%]{1,5}|\d+(x\d+)+|\d ?\+ ?\d.*|.*\.(nii|gz|mha|mhd|nrrd|dcm)|(\S+\s+){3}.*",
    re.IGNORECASE,
)


def may_be_the_patient(header: str, cells: Sequence[str], case_ids: Sequence[str]) -> bool:
    """By its name, or because it has ids that a few cases share."""
    name = plain_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))
    by_name = _NAMES_A_PERSON.fullmatch(name)
    if cells == case_ids or (_CLINICAL.search(name) and not (by_name and _NAMES_AN_ID.fullmatch(name))):
        return False
    given = [cell for cell in cells if not is_placeholder(cell)]
    values = set(given)
    if by_name:
        return not {value.casefold() for value in values} <= {"yes", "no", "y", "n", "true", "false"}
    distinct = len(set(map(patient_key, values)))
    if distinct == len(given) or distinct < max(2, len(given) / 12):
        return False
    return bool(_NAMES_AN_ID.fullmatch(name)) or _look_like_ids(values, len(given))


def _look_like_ids(values: set[str], rows: int) -> bool:
    def is_id(value: str) -> bool:
        if value.isdecimal():
            return (len(value) > 3 or (len(value) > 1 and value[0] == "0")) and not _NOT_AN_ID.fullmatch(value)
        # G2 and T3a are classes, unless there are many of them.
        return bool(re.search(r"\d" if len(values) > 4 else r"\d\d", value)) and not _NOT_AN_ID.fullmatch(value)

    numbers = [int(value) for value in values if value.isdecimal() and len(value) < 4]
    counts_up = len(numbers) >= max(6, rows / 4) and max(numbers) - min(numbers) < 1.2 * len(numbers)
    return counts_up or sum(map(is_id, values)) >= 0.8 * len(values)
