"""The run id `check`: read and crop every case, and train nothing."""

import logging
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from lesionkit.cohort.case import Case
from lesionkit.errors import UserError
from lesionkit.files import file_name, write_csv
from lesionkit.imaging.dataset import CropDataset
from lesionkit.imaging.facts import message
from lesionkit.imaging.finishing import middle
from lesionkit.imaging.nifti import write_nifti
from lesionkit.parallel import in_threads
from lesionkit.result_sets import ResultSet
from lesionkit.workflows.assembly import Assembly
from lesionkit.workflows.cohort import by_case, crop_cases, declared, with_patients_merged
from lesionkit.workflows.entry import run_id
from lesionkit.workflows.inputs import input_files
from lesionkit.workflows.job import Job

logger = logging.getLogger(__name__)


CASES, _PAGE, _CROPS = "cases.csv", "check.html", "crops"
_WAY_OUT = "Next, mend those and run check again, or train without them by adding --skip_bad_cases true."


@run_id(Assembly.job)
def check(job: Job) -> None:
    folder, cases = job.settings.output_dir, job.read_cases(True)
    names = [*[_CROPS] * job.settings.save_crops, *[_PAGE] * job.settings.report, CASES]
    results = ResultSet(folder, "check", names, input_files(job, cases), companions=[_PAGE])
    results.require_writable()
    _require_no_manifest_at(folder / CASES)
    declared(job, cases)
    dataset, problems = crop_cases(job, cases)
    table = pd.DataFrame([_row(case, dataset, problems) for case in cases])
    if "crop_size" in table:
        table["crop_size"] = table["crop_size"].astype("Int64")
    counts = Counter(table["status"])
    answer = ", ".join(f"{counts[status]} {status}" for status in ("ok", "warning", "error"))
    with results.writing("check") as draft:
        write_csv(draft / CASES, table)
        if job.settings.save_crops:
            list(in_threads(lambda case: _save_crop(dataset, case, draft / _CROPS), dataset.data, dataset.workers))
        if job.settings.report:
            from lesionkit.report.check import write_check_pages

            write_check_pages(draft, answer, dataset, problems, job.declaration.sequences)
    logger.info("Checked every case: %s. The list is in %s.", answer, folder / CASES)
    if job.settings.report:
        logger.info("Look at the crops: %s", folder / _PAGE)
    if problems:
        raise UserError(f"{len(problems)} case(s) cannot be used:{by_case(problems)}\n{_WAY_OUT}")
    with_patients_merged(dataset)


def _require_no_manifest_at(path: Path) -> None:
    """cases.csv is a common name for a manifest, and its relative paths would not survive a move."""
    if path.is_file() and not re.match(rb"\W*case_id\W+status\W", path.read_bytes()):
        raise UserError(f"This run would replace {path}, which check did not write. Choose another --output_dir.")


def _row(case: Case, dataset: CropDataset, problems: dict[str, str]) -> dict:
    row: dict = {"case_id": case.case_id, "status": "error", "message": problems.get(case.case_id)}
    facts = dataset.facts.get(case.case_id)
    row |= zip(
        ("center_r", "center_a", "center_s"),
        [round(x, 2) for x in facts["center"]] if facts else [None] * 3,
        strict=True,
    )
    if facts:
        row |= {"status": "warning" if facts["notes"] else "ok", "message": message(facts)}
        row["shift_mm"] = round(facts.get("shift_mm", 0.0), 1)
        if "offset_mm" in facts:
            row["offset_mm"] = facts["offset_mm"] and round(facts["offset_mm"], 1)
        if facts["crop_size"]:
            row |= {"extent_mm": facts["extent_mm"], "crop_size": facts["crop_size"]}
    return row | ({"mask_origin": case.mask_origin} if case.mask_origin else {})


def _save_crop(dataset: CropDataset, case: Case, folder: Path) -> None:
    facts = dataset.facts[case.case_id]
    crop = middle(dataset.stored(case), facts["shape"]).float().movedim(0, -1)
    write_nifti(folder / f"{file_name(case.case_id)}.nii.gz", crop.numpy(), np.array(facts["affine"]))
