"""The importer of any brain cohort that names its files by a rule."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lesionkit.importers.brain_names import CrossReferences, Name, parse_name
from lesionkit.importers.records import read_records
from lesionkit.importers.search import matching, one_each, volumes_by_case
from lesionkit.importers.survey import Cohort, Entry, LeftOut, Request, Survey
from lesionkit.importers.tasks import BRAIN_TASKS

_KEY_SPELLINGS = (
    r"id|case(_?id)?|subject|patient|(tcga_)?tcia_subject_id|patientid_on_tcia_radiology_portal",
    r"brats_?(20)?23(_subject)?(_id)?",
    r"brats_?(20)?21(_subject)?(_id)?",
)
_LINKS = "BraTS2023_2017_GLI_Mapping.xlsx"


@dataclass(frozen=True)
class Layout:
    case: str
    """The pattern of a case's name. It may hold the group `site`. `brain_names` must know such names."""
    files: Mapping[str, Sequence[str]]
    """For each column, the templates of `search.matching`, best first."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """What is true of all its cases, beside their being gliomas."""
    time_points: str = "all"
    note: str = ""
    treated_mask_value: str = ""
    """For scans from after treatment, which are taken only on request: the mask's values that are tumour."""

    def entry_facts(self, case: str) -> dict[str, str]:
        match = re.fullmatch(self.case, case, re.IGNORECASE)
        named = {group: text for group, text in match.groupdict().items() if text} if match else {}
        return {"tumor_type": "glioma", **self.facts, **named}


def brain_cohort(*layouts: Layout, example: str, label_tables: str) -> Cohort:
    def survey(request: Request) -> Survey:
        result = Survey(read_records(request.tables, "id", _KEY_SPELLINGS, request.columns))
        references = CrossReferences(result.records)
        for layout in layouts:
            _add_cases(result, layout, request, references)
        return result

    return Cohort(survey, BRAIN_TASKS, example, label_tables, options=["time_points"])


def _add_cases(survey: Survey, layout: Layout, request: Request, references: CrossReferences) -> None:
    volumes = volumes_by_case(request.folder, layout.case)
    names = {case: name for case in volumes if (name := parse_name(case))}
    later = _later_time_points(names) if (request.time_points or layout.time_points) == "first" else set()
    for case, name in names.items():
        case_id, facts = case.replace("/", "_"), layout.entry_facts(case)
        second = references.is_second_scan(case)
        try:
            if layout.treated_mask_value and request.time_points != "all":
                raise LeftOut("from after treatment (--time_points all keeps them, without the resection cavity)")
            if second and not references.has_first_scan(name):
                raise LeftOut(f"a second scan of a patient that no table names ({_LINKS} in --labels keeps them)")
            if case in later or (second and request.time_points == "first"):
                raise LeftOut("a later time point (--time_points all keeps them)")
            if facts["tumor_type"] != "glioma" and request.task.name != "tumor_type":
                raise LeftOut("not a glioma (--task tumor_type keeps them)")
            files = one_each({column: matching(volumes[case], case, ends) for column, ends in layout.files.items()})
            cells: dict[str, str | Path] = {**files, "mask_value": layout.treated_mask_value}
            survey.entries.append(Entry(case_id, references.patient(name), cells, references.records(name), facts))
        except LeftOut as why:
            survey.leave_out(case_id, why)
    if names and layout.note and layout.note not in survey.notes:
        survey.notes.append(layout.note)


def _later_time_points(names: Mapping[str, Name]) -> set[str]:
    """An incomplete first scan still counts as the first: the next is often from after surgery."""
    first: dict[str, str] = {}
    for case in sorted(names, key=lambda case: (names[case].scan, case)):
        first.setdefault(names[case].patient, case)
    return names.keys() - first.values()
