"""PI-CAI: one row for each lesion in its masks. The marksheet's lists of lesions do not line up with those."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.loading import read_volume
from lesionkit.imaging.masks import label_map
from lesionkit.importers.components import MaskComponent, components
from lesionkit.importers.prostate_links import picai_patient, split_off_links
from lesionkit.importers.records import read_records
from lesionkit.importers.search import matching, one_each, volumes_by_case
from lesionkit.importers.survey import Entry, Importer, ImportRequest, LeftOut, Survey
from lesionkit.importers.tasks import PROSTATE_TASKS
from lesionkit.parallel import in_threads

_STUDY = r"\d{5}_\d{7}"
_MASKS = ("resampled/{case}", "original/{case}", "Pooch25/{case}", "Bosma22a/{case}", "{case}")
# The masks of the gland and its zones have the same file names as those of the lesions.
_ANATOMY = {"anatomical_delineations", "whole_gland", "zonal_pz_tz"}
_UNGRADED = 1
_ENDINGS = {"t2": "t2w", "adc": "adc", "dwi": "hbv"}

OutlinedStudy = tuple[dict[str, Path], list[MaskComponent]]


def _survey(request: ImportRequest) -> Survey:
    tables, patients = split_off_links(request.tables)
    survey = Survey(read_records(tables, "study_id", ["study_id"], request.columns))
    records = defaultdict(list)
    for record in survey.records:
        records[record.cells["study_id"]].append(record)
    scans = volumes_by_case(request.folder, _STUDY)
    masks = volumes_by_case(request.masks, _STUDY) if request.masks else scans
    studies = in_threads(lambda case: _read_study(case, scans[case], masks.get(case, []), request), scans)
    for case, study in zip(scans, studies, strict=True):
        if isinstance(study, LeftOut):
            survey.leave_out(case, study)
            continue
        (files, lesions), (patient, study_id) = study, case.split("_")
        for number, lesion in enumerate(lesions, start=1):
            grade_group = "" if lesion.value == _UNGRADED else f"{lesion.value:g}"
            cells: dict[str, str | Path] = {
                **files,
                "mask_value": f"{lesion.value:g}",
                "point_ras": " ".join(f"{mm:.3f}" for mm in lesion.point),
                "grade_group": grade_group,
                "volume_ml": f"{lesion.volume_ml:.3f}",
            }
            facts = {"grade_group": grade_group, "significance": "significant"}
            patient_id = patients[picai_patient(patient)]
            survey.entries.append(Entry(f"{case}_{number}", patient_id, cells, records[study_id], facts))
    if "no mask" in survey.left_out:
        survey.notes.append("The masks come apart from the scans, in picai_labels. Name their folder with --masks.")
    survey.notes.append("PI-CAI outlines only grade groups 2 to 5, so it has no low or insignificant lesion.")
    if len(tables) == len(request.tables):
        survey.notes.append("To pool it with PROSTATEx, which it overlaps, add ProstateX-mapping.json to --labels.")
    return survey


def _read_study(
    case: str, scans: Sequence[Path], masks: Sequence[Path], request: ImportRequest
) -> OutlinedStudy | LeftOut:
    candidates = {
        **{name: matching(scans, case, [f"{{case}}_{_ENDINGS[name]}"]) for name in request.sequences},
        "mask": matching([path for path in masks if _ANATOMY.isdisjoint(path.parts)], case, _MASKS),
    }
    try:
        files = one_each(candidates, request.optional_sequences)
        mask = label_map(stored := read_volume(files["mask"]))
    except LeftOut as why:
        return why
    except UserError as error:
        return LeftOut("the mask cannot be read", str(error))
    thresholded = mask.notes != stored.notes  # Its grade groups are lost.
    if thresholded or not np.isin(mask.data[mask.data != 0], range(1, 6)).all():
        return LeftOut("the mask has values other than 0 to 5")
    lesions = list(components(mask))
    return (files, lesions) if lesions else LeftOut("the mask is empty: no significant cancer")


PICAI = Importer(
    _survey,
    PROSTATE_TASKS,
    example="10032/10032_1000032_t2w.mha",
    label_tables="the masks of human_expert/resampled, whose values are grade groups",
    options=["masks"],
    sequences=list(_ENDINGS),
    not_clinical="lesion_.*",
)
