import numpy as np
import pytest
from lesionkit.errors import UserError

from tests.dicom import write_series
from tests.outlines import write_rtstruct, write_seg
from tools.monai_deploy.outline import with_outline
from tools.monai_deploy.request import Request


def test_the_studys_one_outline_of_a_lesion_is_the_mask(tmp_path):
    def mask(**lesion):
        return with_outline(Request(tmp_path, tmp_path, tmp_path, {}, lesion)).lesion.get("mask")

    data = np.ones((8, 8, 3))
    files = write_series(tmp_path, data, np.eye(4))
    gland = write_seg(tmp_path / "a/1", files, {"Prostate": data})
    assert (mask(), mask(mask_value="1")) == (None, gland)
    lesion = write_seg(tmp_path / "b/1", files, {"Lesion": data})
    (tmp_path / "copy").write_bytes((tmp_path / "a/1").read_bytes())
    assert mask() == mask(point_lps="1 2 3", mask_value="1") == lesion
    assert (mask(point_lps="1 2 3"), mask(mask="own.nii")) == (None, "own.nii")
    write_rtstruct(tmp_path / "rs", files[0], {"BODY": [], "GTV": []})
    with pytest.raises(UserError, match=r"(?s)2 outlines.*RTSTRUCT of BODY, GTV.*SEG of Lesion.*--mask"):
        mask()
    (tmp_path / "rs").write_bytes((tmp_path / "rs").read_bytes().partition(b"RTSTRUCT")[0])
    with pytest.raises(UserError, match="2 outlines"):
        mask()
