"""Every file that a run reads, so that none of them is written over."""

from collections.abc import Sequence
from pathlib import Path

from lesionkit.cohort.case import Case
from lesionkit.cohort.tables import table_file
from lesionkit.imaging.loading import files_of
from lesionkit.workflows.config import Config

_FOLDERS = ("model_dir", "cache_dir", "stage1_dir", "initial_model")


def cohort_files(config: Config, cases: Sequence[Case]) -> list[Path]:
    manifest = config["manifest"]
    tables = manifest if isinstance(manifest, list | tuple) else [manifest]
    columns = (*config["sequences"], "mask")
    scans = {case.inputs[name] for case in cases for name in columns if name in case.inputs}
    return [*(table_file(Path(table)) for table in tables), *(file for scan in scans for file in files_of(Path(scan)))]


def input_files(config: Config, cases: Sequence[Case]) -> list[Path]:
    folders = [Path(config[name]) for name in _FOLDERS if config.raw.get(name) and config[name]]
    return [*cohort_files(config, cases), *folders]
