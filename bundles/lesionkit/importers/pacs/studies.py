"""An export's examinations: whose they are, what they are called, and what their headers say of the patient."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime

from lesionkit.cohort.cells import whole_number
from lesionkit.cohort.patients import is_placeholder, patient_key
from lesionkit.cohort.tables import plain_name
from lesionkit.importers.pacs.export import Export
from lesionkit.importers.pacs.headers import study_key, text_of
from lesionkit.importers.pacs.series import DicomSeries, Outline

_WITH_MONTHS_NAME = ("%d_%b_%Y", "%d_%b_%y", "%d_%B_%Y", "%b_%d_%Y", "%B_%d_%Y")
_YEARS_IN = {"Y": 1, "M": 1 / 12, "W": 7 / 365.25, "D": 1 / 365.25}


@dataclass(eq=False)
class Study:
    patient: str
    """Blank if the headers name nobody."""
    uid: str
    series: list[DicomSeries] = field(default_factory=list)
    outlines: list[Outline] = field(default_factory=list)
    case_id: str = ""
    name: str = ""
    """Its date, if that tells it from the patient's other studies, and else its UID."""

    def stated(self, keyword: str) -> str:
        return next(filter(None, (text_of(one.header, keyword) for one in self.series)), "")

    @property
    def date(self) -> str:
        return re.sub(r"\D", "", self.stated("StudyDate"))

    @property
    def identity(self) -> tuple[str, ...]:
        """Where two studies of one PatientID differ in this, they may be two people's."""
        return tuple(plain_name(self.stated(f"Patient{part}")) for part in ("Name", "BirthDate", "Sex"))

    def is_before(self, other: "Study") -> bool:
        """False where the headers do not tell."""
        ours, theirs = (one.stated("StudyTime") if self.date == other.date else one.date for one in (self, other))
        return bool(self.date and ours) and ours < theirs

    def is_called(self, typed: str) -> bool:
        accession = self.stated("AccessionNumber")
        by_accession = bool(accession) and patient_key(accession) == patient_key(typed)
        return typed == self.uid or by_accession or self.date in _dates(typed)

    def clinical(self) -> dict[str, str]:
        return {
            "age": self._age(),
            "sex": {"F": "female", "M": "male"}.get(self.stated("PatientSex").upper(), ""),
            "site": "" if is_placeholder(site := self.stated("InstitutionName")) else site,
            "field_strength": _tesla(self.stated("MagneticFieldStrength")),
        }

    def _age(self) -> str:
        """Anonymisers write an age of 0, or a birth date in 1900 or on the day of the scan."""
        if (age := re.fullmatch(r"(\d+) ?([YMWD]?)", self.stated("PatientAge").upper())) and int(age[1]):
            return f"{round(int(age[1]) * _YEARS_IN[age[2] or 'Y'], 2):g}"
        born = self.stated("PatientBirthDate")
        if re.fullmatch(r"\d{16}", born + self.date) and born > "19010101":
            years = (int(self.date) - int(born)) // 10_000
            return str(years) if years > 0 else ""
        return ""


def _tesla(stated: str) -> str:
    """Some scanners give gauss, and others the exact field: 2.89362 for a 3 T magnet."""
    if not re.fullmatch(r"\d+(\.\d*)?", stated) or not (value := float(stated)):
        return ""
    tesla = value / 10_000 if value > 100 else value
    return f"{round(2 * tesla) / 2 if tesla > 1.3 else round(tesla, 2):g}"


def _dates(typed: str) -> set[str]:
    """Each day that a cell could mean. It is the studies' own dates that tell 08/07/2011 from 07/08/2011."""
    text = re.sub(r"[T ]\d\d?:\d\d.*", "", typed)
    if (number := whole_number(text)) is not None:
        return {str(number)}
    for form in _WITH_MONTHS_NAME:
        with suppress(ValueError):
            return {f"{datetime.strptime(plain_name(text), form):%Y%m%d}"}
    if not (parts := re.fullmatch(r"(\d{1,4})[-./ ]+(\d\d?)[-./ ]+(\d{1,4})", text)):
        return set()
    first, second, third = map(int, parts.groups())
    year = third if third > 99 else third + (2000 if 2000 + third <= date.today().year else 1900)
    days = [(first, second, third)] if first > 99 else [(year, second, first), (year, first, second)]
    return {f"{y}{m:02d}{d:02d}" for y, m, d in days}


class Studies:
    """In the order of the patients, and then of time."""

    def __init__(self, export: Export) -> None:
        found: dict[tuple[str, str], Study] = {}
        for series in sorted(export.series, key=lambda one: (len(one.number), one.number)):
            patient, uid = key = study_key(series.header)
            found.setdefault(key, Study("" if is_placeholder(patient) else patient, uid)).series.append(series)
        self.all = sorted(found.values(), key=lambda one: (one.patient, one.date, one.stated("StudyTime"), one.uid))
        self.by_patient: dict[str, list[Study]] = defaultdict(list)
        for study in self.all:
            self.by_patient[study.patient].append(study)
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for patient in filter(None, self.by_patient):
            self._spellings[patient_key(patient)].append(patient)
        self._give_names()
        self.stray_outlines = self._place(export.outlines, found)

    def _give_names(self) -> None:
        self._by_name: dict[str, list[Study]] = defaultdict(list)
        for patient, own in self.by_patient.items():
            dates = Counter(study.date for study in own)
            for study in own:
                study.name = study.date if patient and study.date and dates[study.date] == 1 else study.uid
                study.case_id = patient if patient and len(own) == 1 else f"{patient}_{study.name}".lstrip("_")
                for name in {study.case_id, study.uid, study.stated("AccessionNumber")} - {""}:
                    self._by_name[name].append(study)

    def _place(self, outlines: Iterable[Outline], found: dict[tuple[str, str], Study]) -> list[Outline]:
        """With the series that each was drawn on, or else with its own study. Returns those that have neither."""
        owners = {(key[0], one.header.SeriesInstanceUID): study for key, study in found.items() for one in study.series}
        strays = []
        for outline in outlines:
            drawn_in = {owners[key] for uid in outline.drawn_on if (key := (outline.study[0], uid)) in owners}
            if study := drawn_in.pop() if len(drawn_in) == 1 else found.get(outline.study):
                study.outlines.append(outline)
            else:
                strays.append(outline)
        return strays

    def of_patient(self, typed: str) -> Sequence[Study]:
        """A spreadsheet makes 7 of 007, which is understood where no other patient could be meant."""
        alike = self._spellings.get(patient_key(typed), [])
        return self.by_patient[typed] if typed in alike else self.by_patient[alike[0]] if len(alike) == 1 else []

    def called(self, typed: str) -> Sequence[Study]:
        """By a PatientID, or by one study's case id, UID or accession number."""
        return self.of_patient(typed) or (own if len(own := self._by_name.get(typed, [])) == 1 else [])
