"""Keeping patients, cases and paths out of what is published, also where they hide in a user's own text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from lesionkit.cohort.case import Case
from lesionkit.cohort.groups import NOT_GIVEN
from lesionkit.spec.spelling import is_missing

FEWEST_PATIENTS = 3
"""A value that fewer patients have could be a name, a date or a number of theirs."""

_WORD = re.compile(r"[^\W_]+")
_PATH = re.compile(r"(^|[\s(])(~|\.\.?)?[\\/]\w|[\\/]\S*[\\/]|\b[a-z]:[\\/]|\.(nii|dcm|nrrd|mha|mhd|csv|xlsx)\b", re.I)
_ID_WORDS = frozenset(("id", "uid", "mrn", "accession", "number", "no", "nr", "name", "dob", "birthdate", "nhs", "ssn"))
_TOO_PLAIN = re.compile(r".{0,2}|\d{1,4}")
_LONG_NUMBER = re.compile(r"\d{5,}")


def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.casefold()))


class Identifiers:
    """Ids such as G2 or 2019 are not looked for, as a grade or a year would pass for one."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = {words for words in map(_words, ids) if not _TOO_PLAIN.fullmatch("".join(words))}
        self._lengths = {len(words) for words in self._ids}

    def are_in(self, text: str) -> bool:
        """Whether `text` holds an id or a path."""
        words = _words(text)
        runs = (words[start : start + length] for length in self._lengths for start in range(len(words)))
        return bool(_PATH.search(text)) or any(run in self._ids for run in runs)

    def public_names(self, cases: Sequence[Case], groups: Mapping[str, str]) -> dict[str, str]:
        """What each group may be called. Those of too few patients are not here."""
        patients = defaultdict(set)
        for case in cases:
            patients[groups[case.case_id]].add(case.patient_id)
        common = sorted(name for name, own in patients.items() if len(own) >= FEWEST_PATIENTS or name == NOT_GIVEN)
        return {name: f"unnamed {n}" if self.are_in(name) else name for n, name in enumerate(common, 1)}


def is_identifier(column: str, cases: Sequence[Case]) -> bool:
    """Whether a column tells patients apart. The median of such numbers would be somebody's."""
    cells = [(case, cell) for case in cases if not is_missing(cell := case.cells.get(column, ""))]
    if sum(cell in (case.case_id, case.patient_id) for case, cell in cells) > len(cells) / 2:
        return True
    holders = Counter(cell for _, cell in {(case.patient_id, cell) for case, cell in cells})
    if sum(count == 1 for count in holders.values()) <= 0.8 * len(holders):
        return False
    named_so = not _ID_WORDS.isdisjoint(_words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column)))
    return named_so or sum(bool(_LONG_NUMBER.fullmatch(cell)) for cell in holders) > len(holders) / 2
