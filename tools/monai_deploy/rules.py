"""Which sequence a series is, going by its name and, for DICOM, its header."""

from collections.abc import Collection

import numpy as np
from lesionkit.importers.series_names import sequence_named
from pydicom import Dataset

from tools.monai_deploy.series import DicomSeries, Series


def sequence_of(series: Series, sequences: Collection[str] = ()) -> str | None:
    """One of flair, t2, t1, t1c, adc and a model's `sequences`, or None. No series can be a candidate for two."""
    header = series.header if isinstance(series, DicomSeries) else Dataset()
    agent = str(header.get("ContrastBolusAgent") or "").strip().lower() not in ("", "no", "none")
    sequence = sequence_named(series.description, agent, "ADC" in (header.get("ImageType") or ()), sequences)
    return None if sequence == "mask" or (sequence == "t2" and _is_upright(header)) else sequence


def _is_upright(header: Dataset) -> bool:
    """Whether the slices are nearer to sagittal or coronal than to axial. Enhanced DICOM nests the orientation."""
    groups = (*header.get("SharedFunctionalGroupsSequence", ()), *header.get("PerFrameFunctionalGroupsSequence", ()))
    for holder in (header, *(item for group in groups for item in group.get("PlaneOrientationSequence", ()))):
        if len(cosines := holder.get("ImageOrientationPatient") or ()) == 6:
            return bool(np.abs(np.cross(*np.array(cosines, dtype=float).reshape(2, 3))).argmax() != 2)
    return False
