"""The names of the public brain cohorts' scans: one spelling for each, and whose scan it is."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lesionkit.importers.aliases import Aliases
from lesionkit.importers.records import TableRow, first_given

# For cohorts that overlap, or whose tables spell a name another way.
# The pattern of a name, then formats for its groups: the name that tables know it by, and its patient.
_NAMES = (
    (r"BraTS1[89]_(\w+)", "BraTS19_{0}", "BraTS19_{0}"),
    (r"BraTS20_Training_(\d+)", "BraTS20_Training_{0}", "BraTS20_Training_{0}"),
    (r"BraTS20_Validation_(\d+)", "BraTS20_Validation_{0}", "BraTS20_Validation_{0}"),
    (r"BraTS2021_(\d+)", "BraTS2021_{0}", "BraTS2021_{0}"),
    (r"BraTS-GLI-(\d+)-\d+", "BraTS2021_{0}", "BraTS2021_{0}"),
    (r"BraTS-MET-(\d+)-\d+", "BraTS-MET-{0}", "BraTS-MET-{0}"),
    (r"(TCGA-\w\w-\w{4})", "{0}", "{0}"),
    (r"UCSF-PDGM-(\d+)", "UCSF-PDGM-{0:0>4}", "UCSF-PDGM-{0:0>4}"),
    (r"UCSF-PDGM-(\d+)_FU(\d+)d", "UCSF-PDGM-{0:0>4}_FU{1}d", "UCSF-PDGM-{0:0>4}"),
    (r"UPENN-GBM-(\d+)_(\d+)", "UPENN-GBM-{0}_{1}", "UPENN-GBM-{0}"),
    (r"EGD-(\d+)", "EGD-{0}", "EGD-{0}"),
    (r"Patient-(\d+)(?:/week-[\d-]+)?", "LUMIERE-{0:0>3}", "LUMIERE-{0:0>3}"),
)
# Up to its version 2, UCSF-PDGM had six follow-up scans as patients of their own.
_RENAMED = {
    "UCSF-PDGM-0138": "UCSF-PDGM-0429_FU003d",
    "UCSF-PDGM-0175": "UCSF-PDGM-0396_FU175d",
    "UCSF-PDGM-0181": "UCSF-PDGM-0409_FU001d",
    "UCSF-PDGM-0278": "UCSF-PDGM-0431_FU001d",
    "UCSF-PDGM-0289": "UCSF-PDGM-0391_FU016d",
    "UCSF-PDGM-0315": "UCSF-PDGM-0433_FU007d",
}
# Two of those patients went into BraTS 2021 twice.
_ONE_PATIENT = (("BraTS2021_00557", "BraTS2021_00639"), ("BraTS2021_00626", "BraTS2021_00758"))
# BraTS 2021 gave these numbers to second scans of its other patients. Only their 2023 names tell whose they are.
_SECOND_SCANS = {f"BraTS2021_{number:05}" for number in range(1538, 1657)}
_NAME_COLUMNS = r"(local_)?id|brats_?\d+(_subject)?(_id)?"
# Any site may number its patients so. As a local id, it is not LUMIERE's.
_COMMON_NAME = r"(?i)patient-.*"


class ScanName(NamedTuple):
    scan: str
    patient: str


NameParser = Callable[[str], ScanName | None]


def parse_name(text: str) -> ScanName | None:
    """None for any other text: tables hold placeholders, which must not join their rows into one patient."""
    for pattern, scan, patient in _NAMES:
        if match := re.fullmatch(pattern, text, re.IGNORECASE):
            parts = [part.upper() for part in match.groups()]
            name = ScanName(scan.format(*parts), patient.format(*parts))
            return parse_name(_RENAMED[name.scan]) if name.scan in _RENAMED else name
    return None


class CrossReferences:
    """The names in one row of a table are one scan, so a label may be several tables away from its case."""

    def __init__(self, records: Sequence[TableRow], parse: NameParser) -> None:
        named = {record: names for record in records if (names := _names_in(record, parse))}
        self._scans = Aliases([name.scan for name in names] for names in named.values())
        patients = ([*(name.patient for name in names), *_local_patient(record)] for record, names in named.items())
        self._patients = Aliases([*_ONE_PATIENT, *patients])
        self._records = defaultdict(list)
        for record, names in named.items():
            self._records[self._scans[names[0].scan]].append(record)

    def records(self, name: ScanName) -> list[TableRow]:
        return self._records[self._scans[name.scan]]

    def patient(self, name: ScanName) -> str:
        return self._patients[name.patient]

    def is_second_scan(self, case: str) -> bool:
        """Whether BraTS 2021 holds an earlier scan of this case's patient under another number, or may do so."""
        name = parse_name(case)
        if not name or name.scan not in _SECOND_SCANS or not case.upper().startswith("BRATS2021"):
            return False
        first = f"BRATS-GLI-{case[-5:]}-000"
        return not any(first in map(str.upper, record.cells.values()) for record in self.records(name))

    def has_first_scan(self, name: ScanName) -> bool:
        patient = self.patient(name)
        return patient.startswith("BraTS2021") and patient not in _SECOND_SCANS


def _names_in(record: TableRow, parse: NameParser) -> list[ScanName]:
    cells = {column: cell for column, cell in record.cells.items() if re.fullmatch(_NAME_COLUMNS, column)}
    if re.fullmatch(_COMMON_NAME, cells.get("local_id", "")):
        del cells["local_id"]
    return [name for cell in cells.values() if (name := parse(cell))]


def _local_patient(record: TableRow) -> list[str]:
    """A local id holds only within its cohort and site. One with no number is a placeholder, such as `unknown`."""
    cohort, site, local = (first_given([record.cells], column) for column in ("cohort", "site", "local_id"))
    # The tilde sorts last, so that this name never stands for the patient.
    return [f"~{cohort}/{site}/{local}".casefold()] if (cohort or site) and re.search("[1-9]", local) else []
