"""The result in words, and the study that its DICOM SR belongs to."""

from collections.abc import Mapping
from typing import Any

from lesionkit.errors import UserError
from lesionkit.importers.pacs.series import DicomSeries
from monai.deploy.core.domain.dicom_series import DICOMSeries
from monai.deploy.core.domain.dicom_series_selection import SelectedSeries, StudySelectedSeries
from monai.deploy.core.domain.dicom_study import DICOMStudy

from tools.monai_deploy.series import Series

NOTICE = "Research software. This is not a medical device, and its result is not for diagnosis or treatment."


def report_text(result: Mapping[str, Any], chosen: Mapping[str, Series]) -> str:
    lines = [
        NOTICE,
        f"Model: {result['bundle']}",
        f"Prediction: {result['prediction']}",
        *(f"Probability of {name}: {value:.4f}" for name, value in result["probabilities"].items()),
        *([f"Warnings: {result['message']}"] if result["message"] else []),
        *(f"{name}: {value or 'not known'}" for name, value in result["covariates"].items()),
        *(f"{key}: {value}" for key, value in {**result["lesion"], **chosen}.items()),
    ]
    return "\r\n".join(lines)  # DICOM's line break.


def selected_for_sr(chosen: Mapping[str, Series]) -> list[StudySelectedSeries]:
    """The first DICOM series, in the form from which the SDK copies patient and study. Empty if there is none."""
    for sequence, series in chosen.items():
        if isinstance(series, DicomSeries):
            if not series.header.get("StudyInstanceUID"):
                raise UserError(f"{series} has no StudyInstanceUID, so no report can be filed with it.")
            source = DICOMSeries(series.header.SeriesInstanceUID)
            source.add_sop_instance(series.header)
            study = StudySelectedSeries(DICOMStudy(series.header.StudyInstanceUID))
            study.add_selected_series(SelectedSeries(sequence, source))
            return [study]
    return []
