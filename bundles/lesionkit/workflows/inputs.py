"""Every file that a run reads, so that none of them is written over."""

from collections.abc import Sequence
from pathlib import Path

from lesionkit.cohort.case import Case, files_among
from lesionkit.cohort.tables import table_file
from lesionkit.imaging.loading import files_of
from lesionkit.workflows.job import Job


def cohort_files(job: Job, cases: Sequence[Case]) -> list[Path]:
    scans = {file for case in cases for file in files_among(case.inputs).values()}
    return [*map(table_file, job.settings.manifest), *(file for scan in scans for file in files_of(Path(scan)))]


def input_files(job: Job, cases: Sequence[Case]) -> list[Path]:
    return [*cohort_files(job, cases), *job.folders_read]
