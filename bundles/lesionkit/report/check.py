"""The page of `check`: every crop, with its mask's outline."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from lesionkit.cohort.case import Case
from lesionkit.imaging.dataset import CropDataset
from lesionkit.imaging.facts import message
from lesionkit.imaging.prepare.as_read import slices_as_read
from lesionkit.parallel import in_threads
from lesionkit.report.page import Page, PageTable, Picture, Section
from lesionkit.report.sections import crop_strip

_CASES_A_PAGE = 500


def write_check_pages(
    folder: Path, answer: str, dataset: CropDataset, problems: Mapping[str, str], sequences: Sequence[str]
) -> None:
    """Cases with warnings come first, and then those that were changed."""
    cases = sorted(
        dataset.data, key=lambda case: [not dataset.facts[case.case_id].get(k) for k in ("notes", "changes")]
    )
    starts = range(0, max(len(cases), 1), _CASES_A_PAGE)
    files = ["check.html" if start == 0 else f"check_{start // _CASES_A_PAGE + 1}.html" for start in starts]
    links = [(f"Page {number}", file) for number, file in enumerate(files, start=1) if len(files) > 1]
    key = (
        f"Each picture is the middle slice of {', '.join(sequences).upper()}. Anterior is up, and the patient's "
        "right is on the left. "
        "The lesion should be in the middle of each, inside its outline or under the cross. A case that was "
        "registered, or whose skull was removed, has two rows: as it came, and below that as the model sees it."
    )

    def picture(case: Case) -> Picture:
        facts = dataset.facts[case.case_id]
        size = [f"{facts['extent_mm']:.0f} mm in a crop of {facts['crop_size']}"] if facts["crop_size"] else []
        caption = "; ".join(filter(None, [case.label, *size, message(facts)]))
        before = slices_as_read(case.inputs, sequences, facts) if facts.get("changes") else None
        return Picture(crop_strip(dataset, case, before), case.case_id, caption, "warning" if facts["notes"] else "")

    for start, file in zip(starts, files, strict=True):
        sections = [Section("Crops", [key], pictures=list(in_threads(picture, cases[start : start + _CASES_A_PAGE])))]
        if problems and start == 0:
            sections.insert(
                0, Section("Errors", tables=[PageTable(["Case", "Cause"], list(problems.items()), numeric=False)])
            )
        Page("check", answer, sections=sections, links=links).write(folder / file)
