"""The importer of any brain cohort that names its files by a rule."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lesionkit.importers.brain_names import CrossReferences, ScanName, parse_name
from lesionkit.importers.records import CHOSEN_LABEL, read_records
from lesionkit.importers.search import matching, one_each, volumes_by_case
from lesionkit.importers.survey import Entry, Importer, ImportRequest, LeftOut, Survey
from lesionkit.importers.tasks import BRAIN, BRAIN_TASKS

_KEY_SPELLINGS = (
    r"id|case(_?id)?|subject|patient|(tcga_)?tcia_subject_id|patientid_on_tcia_radiology_portal",
    r"brats_?(20)?23(_subject)?(_id)?",
    r"brats_?(20)?21(_subject)?(_id)?",
)
_LINKS = "BraTS2023_2017_GLI_Mapping.xlsx"


@dataclass(frozen=True)
class BrainLayout:
    case: str
    """The pattern of a case's name. It may hold the groups `site`, and `patient` if one may have several scans."""
    files: Mapping[str, Sequence[str]]
    """For each column, the templates of `search.matching`, best first."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """What is true of all its cases, beside their being gliomas."""
    time_points: str = "all"
    note: str = ""
    treated_mask_value: str = ""
    """For scans from after treatment, which are taken only on request: the mask's values that are tumour."""

    def name(self, text: str) -> ScanName | None:
        match = re.fullmatch(self.case, text, re.IGNORECASE)
        return ScanName(text.upper(), (match.groupdict().get("patient") or text).upper()) if match else None

    def entry_facts(self, case: str) -> dict[str, str]:
        match = re.fullmatch(self.case, case, re.IGNORECASE)
        named = {group: text for group, text in match.groupdict().items() if text} if match else {}
        return {"tumor_type": "glioma", **self.facts, **named}


def brain_files(template: str, sequences: str, *masks: str, **others: str) -> dict[str, list[str]]:
    """`sequences` gives the cohort's words for FLAIR, T2, T1 and T1 with contrast, to take the place of @."""
    words = dict(zip(BRAIN, sequences.split(), strict=True)) | others
    return {column: [template.replace("@", word)] for column, word in words.items()} | {"mask": list(masks)}


def brain_cohort(*layouts: BrainLayout, example: str, label_tables: str) -> Importer:
    def parse(text: str) -> ScanName | None:
        return parse_name(text) or next(filter(None, (layout.name(text) for layout in layouts)), None)

    def survey(request: ImportRequest) -> Survey:
        result = Survey(read_records(request.tables, "id", _KEY_SPELLINGS, request.columns))
        references = CrossReferences(result.records, parse)
        for layout in layouts:
            _add_cases(result, layout, request, references)
        return result

    sequences = list(dict.fromkeys(column for layout in layouts for column in layout.files if column != "mask"))
    return Importer(survey, BRAIN_TASKS, example, label_tables, options=["time_points"], sequences=sequences)


def _add_cases(survey: Survey, layout: BrainLayout, request: ImportRequest, references: CrossReferences) -> None:
    volumes = volumes_by_case(request.folder, layout.case)
    names = {case: name for case in volumes if (name := parse_name(case) or layout.name(case))}
    later = _later_time_points(names) if (request.time_points or layout.time_points) == "first" else set()
    for case, name in names.items():
        case_id, facts = case.replace("/", "_"), layout.entry_facts(case)
        second, records = references.is_second_scan(case), references.records(name)
        has_own_label = any(
            row.cells.get(CHOSEN_LABEL) or (request.classes and row.cells.get("label")) for row in records
        )
        try:
            if layout.treated_mask_value and request.time_points != "all":
                raise LeftOut("from after treatment (--time_points all keeps them, without the resection cavity)")
            if second and not references.has_first_scan(name):
                raise LeftOut(f"a second scan of a patient that no table names ({_LINKS} in --labels keeps them)")
            if case in later or (second and request.time_points == "first"):
                raise LeftOut("a later time point (--time_points all keeps them)")
            if facts["tumor_type"] != "glioma" and request.task.name != "tumor_type" and not has_own_label:
                raise LeftOut("not a glioma (--task tumor_type keeps them)")
            columns = (*request.sequences, "mask")
            candidates = {column: matching(volumes[case], case, layout.files.get(column, ())) for column in columns}
            files = one_each(candidates, request.optional_sequences)
            cells: dict[str, str | Path] = {**files, "mask_value": layout.treated_mask_value}
            survey.entries.append(Entry(case_id, references.patient(name), cells, records, facts))
        except LeftOut as why:
            survey.leave_out(case_id, why)
    if names and layout.note and layout.note not in survey.notes:
        survey.notes.append(layout.note)


def _later_time_points(names: Mapping[str, ScanName]) -> set[str]:
    """An incomplete first scan still counts as the first: the next is often from after surgery."""
    first: dict[str, str] = {}
    for case in sorted(names, key=lambda case: (names[case].scan, case)):
        first.setdefault(names[case].patient, case)
    return names.keys() - first.values()
