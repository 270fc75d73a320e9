"""Clearing the output folder of an earlier run's results."""

from pathlib import Path

from lesionkit.cohort.case import files_among
from lesionkit.errors import UserError
from lesionkit.importers.pacs.headers import read_header
from pydicom.misc import is_dicom

from tools.monai_deploy.request import JSON_RESULT, SR_RESULT, Request


def remove_results(request: Request) -> None:
    """An earlier case's result must not pass for that of a run that fails. An input by such a name is never touched."""
    given = [
        Path(name) for name in (request.study, *files_among(request.lesion).values(), *request.named.values()) if name
    ]
    results = [request.output / name for name in (JSON_RESULT, SR_RESULT)]
    inputs = [path for path in results if path.is_file() and (_is_scan(path) or _is_among(path, given))]
    try:
        for path in results:
            if path not in inputs:
                path.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write to {request.output}: {error.strerror}.") from None
    if inputs:
        raise UserError(f"A result would replace {inputs[0]}, which is an input or a scan. Choose another --output.")


def _is_among(file: Path, paths: list[Path]) -> bool:
    return any(path.exists() and file.samefile(path) for path in paths)


def _is_scan(file: Path) -> bool:
    """Any DICOM file but a report, even a damaged one. A link in the study may lead to it."""
    header = read_header(file)
    return is_dicom(file) if header is None else header.get("Modality") != "SR"
