"""Writing a training manifest from the datastore."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from lesionkit.errors import UserError, listing
from lesionkit.files import file_name, write_csv
from lesionkit.imaging.nifti import write_nifti
from lesionkit.imaging.volume import Volume
from lesionkit.spec.declaration import LESION_COLUMNS, Declaration
from lesionkit.workflows.cohort import by_case

from tools.monai_label.cases import Scan, bind_case, cells_in
from tools.monai_label.datastore import CaseDatastore

logger = logging.getLogger(__name__)

_CLASS_COLUMNS = ("label", "grade_group", "gleason")
_INFO_COLUMNS = ("patient_id", *_CLASS_COLUMNS, "split", "fold", "domain")


def write_manifest(
    datastore: CaseDatastore, bundle: str, takes: Declaration, groups: Sequence[str], folder: Path
) -> Path:
    """Images that lack a class, a required sequence or a lesion are listed in `left_out.csv` beside it."""
    datastore.refresh()
    rows, left_out = [], {}
    # The info must not name files by way of a group.
    groups = [name for name in groups if name not in ("case_id", *takes.sequences, *LESION_COLUMNS, *_INFO_COLUMNS)]
    for image_id in sorted(datastore.list_images()):
        info = datastore.get_image_info(image_id)
        try:
            columns = _columns(info, bundle) | cells_in(info, groups)
            if takes.classes and not columns.keys() & _CLASS_COLUMNS:
                raise UserError("Its info has no `label`.")
            case = bind_case({"scans": image_id}, takes, datastore)
        except UserError as error:
            left_out[image_id] = str(error)
            continue
        channels = folder / "channels" / file_name(image_id)
        files = {name: _as_file(scan, channels / f"{name}.nii.gz") for name, scan in case.scans.items()}
        cells = {"case_id": image_id, **columns, **case.covariates, **files, **case.lesion}
        rows.append({name: str(cell) for name, cell in cells.items()})
    if not rows:
        raise UserError(f"No image in the studies can be trained on.{by_case(left_out, 10)}")
    for name in (*takes.covariate_names, *groups):
        if not any(row.get(name) for row in rows):
            raise UserError(f"No image to train on has `{name}` in its info. Add it there, or leave it out.")
    # In a manifest it defaults to the case. Here, two images of one patient would leak with nobody having said so.
    if nameless := [row["case_id"] for row in rows if "patient_id" not in row]:
        raise UserError(
            f"{len(nameless)} image(s) have no `patient_id` in their info, "
            f"which keeps a patient on one side of the split:{listing(nameless, 10)}"
        )
    if left_out:
        logger.warning("Leaving out %d image(s):%s", len(left_out), by_case(left_out, 10))
    write_csv(folder / "left_out.csv", pd.DataFrame(list(left_out.items()), columns=["case_id", "message"]))
    write_csv(folder / "manifest.csv", pd.DataFrame(rows))
    return folder / "manifest.csv"


def _columns(info: Mapping[str, Any], bundle: str) -> dict[str, Any]:
    """A glioma has a class in two tasks, so an entry named after the bundle comes before `label`."""
    values = {**info, "label": info.get(bundle, info.get("label"))}
    return {name: values[name] for name in _INFO_COLUMNS if values.get(name) is not None and str(values[name]).strip()}


def _as_file(scan: Scan, path: Path) -> Path:
    if not isinstance(scan, Volume):
        return scan
    if not scan.oriented:  # Written anew, it would pass for one whose orientation is known.
        raise UserError(f"{scan.name} does not state its orientation. Export it again with its geometry.")
    write_nifti(path, scan.data, scan.affine)  # A manifest takes one file a sequence.
    return path
