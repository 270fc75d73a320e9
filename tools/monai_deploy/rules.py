"""Which sequence a series is, going by its name and, for DICOM, its header."""

import numpy as np
from pydicom import Dataset

from lesionkit.importers.series_names import sequence_named
from tools.monai_deploy.series import DicomSeries, Series


def sequence_of(series: Series) -> str | None:
    """One of flair, t2, t1, t1c and adc, or None. No series can be a candidate for two."""
    header = series.header if isinstance(series, DicomSeries) else Dataset()
    agent = str(header.get("ContrastBolusAgent") or "").strip().lower() not in ("", "no", "none")
    sequence = sequence_named(series.description, agent, adc="ADC" in (header.get("ImageType") or ()))
    return None if sequence == "mask" or (sequence == "t2" and _is_upright(header)) else sequence


def _is_upright(header: Dataset) -> bool:
    """Whether the slices are nearer to sagittal or coronal than to axial. Enhanced DICOM nests the orientation."""
    groups = (*header.get("SharedFunctionalGroupsSequence", ()), *header.get("PerFrameFunctionalGroupsSequence", ()))
    for holder in (header, *(item for group in groups for item in group.get("PlaneOrientationSequence", ()))):
        if len(cosines := holder.get("ImageOrientationPatient") or ()) == 6:
            return bool(np.abs(np.cross(*np.array(cosines, dtype=float).reshape(2, 3))).argmax() != 2)
    return False
