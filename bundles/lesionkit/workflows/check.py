"""The run id `check`: read and crop every case, and train nothing."""

import logging
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from lesionkit.cohort.case import Case
from lesionkit.cohort.duplicates import merge_duplicates
from lesionkit.errors import UserError
from lesionkit.files import file_name, write_csv
from lesionkit.imaging.dataset import CropDataset
from lesionkit.imaging.finishing import middle
from lesionkit.imaging.nifti import write_nifti
from lesionkit.parallel import in_threads
from lesionkit.workflows.cohort import by_case, crop_cases, read_cases
from lesionkit.workflows.config import Config
from lesionkit.workflows.runner import TRAIN, run_id

logger = logging.getLogger(__name__)


@run_id(TRAIN)
def check(config: Config) -> None:
    folder, cases = Path(config["output_dir"]), read_cases(config)
    dataset, problems = crop_cases(config, cases)
    table = pd.DataFrame([_row(case, dataset, problems) for case in cases])
    if "crop_size" in table:
        table["crop_size"] = table["crop_size"].astype("Int64")
    write_csv(folder / "cases.csv", table)
    if config["save_crops"]:
        for _ in in_threads(lambda case: _save_crop(dataset, case, folder / "crops"), dataset.data, dataset.workers):
            pass
    counts = Counter(table["status"])
    answer = ", ".join(f"{counts[status]} {status}" for status in ("ok", "warning", "error"))
    logger.info("%s. See %s.", answer, folder / "cases.csv")
    if config["report"]:
        from lesionkit.report.check import write_check_pages

        logger.info("Look at the crops: %s", write_check_pages(folder, answer, dataset, problems, config["sequences"]))
    if problems:
        raise UserError(f"{len(problems)} case(s) cannot be used:{by_case(problems)}")
    merge_duplicates(cases, {case_id: facts["scan"] for case_id, facts in dataset.facts.items()})


def _row(case: Case, dataset: CropDataset, problems: dict[str, str]) -> dict:
    row: dict = {"case_id": case.case_id, "status": "error", "message": problems.get(case.case_id)}
    facts = dataset.facts.get(case.case_id)
    row |= zip(
        ("center_r", "center_a", "center_s"),
        [round(x, 2) for x in facts["center"]] if facts else [None] * 3,
        strict=True,
    )
    if facts:
        row |= {"status": "warning" if facts["notes"] else "ok", "message": "; ".join(facts["notes"])}
        if facts["crop_size"]:
            row |= {"extent_mm": facts["extent_mm"], "crop_size": facts["crop_size"]}
    return row


def _save_crop(dataset: CropDataset, case: Case, folder: Path) -> None:
    facts = dataset.facts[case.case_id]
    crop = middle(dataset.stored(case), facts["shape"]).float().movedim(0, -1)
    write_nifti(folder / f"{file_name(case.case_id)}.nii.gz", crop.numpy(), np.array(facts["affine"]))
