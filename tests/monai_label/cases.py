"""Phantoms in the forms that Label takes."""

import os

import nibabel as nib
import numpy as np
import pytest
from lesionkit.files import read_csv, unguarded

from tests.helpers import IDH, STAGE2, TUMOR_TYPE, save

CLASSIFIERS = (IDH, TUMOR_TYPE, STAGE2)
LIVE = [
    pytest.mark.xdist_group("label"),
    pytest.mark.skipif(not os.environ.get("LESIONKIT_TEST_APPS"), reason="LESIONKIT_TEST_APPS is not set"),
]


def rows(manifest):
    """With absolute paths."""
    found = read_csv(manifest).to_dict("records")
    for row in found:
        row |= {name: manifest.parent / cell for name, cell in row.items() if str(cell).endswith(".nii.gz")}
        row |= {name: unguarded(row[name]) for name in row.keys() & {"point_ras"}}
    return found


def case_folder(folder, files):
    """`files` maps each new name, without its suffix, to a file."""
    folder.mkdir()
    for name, path in files.items():
        (folder / f"{name}.nii.gz").write_bytes(path.read_bytes())
    return folder.name


def stacked(path, row, sequences):
    images = [nib.load(row[name]) for name in sequences]
    save(path, np.stack([np.asanyarray(image.dataobj) for image in images], axis=-1), images[0].affine)
    return path


def same(probabilities):
    return pytest.approx(probabilities, abs=1e-4)
