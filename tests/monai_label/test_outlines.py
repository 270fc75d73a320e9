"""Label's venv has an older pydicom and numpy than the library's."""

import nibabel as nib
import numpy as np
from lesionkit.shipping.predictor import Predictor
from pydicom.uid import RLELossless

from tests.dicom import write_series
from tests.helpers import BRAIN, IDH, STAGE2
from tests.monai_label.cases import LIVE, case_folder, same
from tests.outlines import write_markups, write_rtstruct, write_seg, write_slicer_segments

pytestmark = LIVE


def test_exported_masks_get_the_librarys_answer(server, studies, packed, case, by_runner, tmp_path):
    row, mask = case(), nib.load(case()["mask"])
    lesion = mask.get_fdata() > 0
    files = write_series(tmp_path / "scan", lesion, mask.affine)
    scans = {name: row[name] for name in BRAIN}
    image, segments = case_folder(studies / "outlined", scans), {"Brain": ~lesion, "Tumour": lesion}
    write_seg(studies / image / "IM1", files, {"Tumour": lesion})
    assert server.infer(IDH, image)["probabilities"] == same(by_runner()[1])
    write_seg(tmp_path / "a.dcm", files, segments, "LABELMAP", transfer_syntax_uid=RLELossless)
    write_slicer_segments(tmp_path / "a.seg.nrrd", segments, mask.affine)
    for upload in ({"label": tmp_path / name} for name in ("a.dcm", "a.seg.nrrd")):
        assert server.infer(IDH, image, upload, mask_value="tumour")["probabilities"] == same(by_runner()[1])
    assert '1 "Brain", 2 "Tumour"' in server.refusal(IDH, image, upload)

    square = np.argwhere(lesion).mean(axis=0).round() + np.array([[-4, -4, 0], [-4, 4, 0], [4, 4, 0], [4, -4, 0]])
    contours = [nib.affines.apply_affine(mask.affine, square + np.array([0, 0, z])) for z in range(-3, 4)]
    expected = Predictor(packed[IDH]).predict(
        scans | {"mask": write_rtstruct(tmp_path / "b.dcm", files[0], {"GTV": contours})}
    )
    assert server.infer(IDH, image, {"label": tmp_path / "b.dcm"})["probabilities"] == same(expected["probabilities"])


def test_markups_are_a_point_if_they_are_uploaded_or_in_the_studies(server, studies, case, tmp_path):
    row = case(STAGE2)
    image = case_folder(studies / "marked", {name: row[name] for name in ("t2", "adc")})
    expected = same(server.infer(STAGE2, image, point_ras=row["point_ras"])["probabilities"])
    point = {"F": list(map(float, row["point_ras"].split()))}
    outside, inside = (write_markups(folder / "F.mrk.json", point) for folder in (tmp_path, studies / image))
    assert server.infer(STAGE2, image, {"label": tmp_path / "F.mrk.json"})["probabilities"] == expected
    assert server.infer(STAGE2, image)["probabilities"] == expected
    assert server.infer(STAGE2, image, point_lps=inside)["probabilities"] == expected
    assert "in the studies" in server.refusal(STAGE2, image, point_lps=outside)
