"""PyRadiomics' features of one sequence: radiomics_features.py MANIFEST SEQUENCE OUT.csv [--plain]

A script, as PyRadiomics needs an environment of its own. It imports nothing of ours. It prints the CPU seconds
that the cases took on one thread. `--plain` leaves out the filtered images.
"""

import csv
import logging
import sys
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from radiomics import featureextractor, setVerbosity

_MASK_VOXEL_MM, _POINT_VOXEL_MM = 2.0, 1.0
_BALL_RADIUS_MM = 6.0


def _extractor(voxel_mm: float, plain: bool) -> featureextractor.RadiomicsFeatureExtractor:
    """With z-scores × 100, bins of 10 give a lesion some tens of grey levels."""
    extractor = featureextractor.RadiomicsFeatureExtractor(
        normalize=True,
        normalizeScale=100,
        binWidth=10,
        voxelArrayShift=300,
        resampledPixelSpacing=[voxel_mm] * 3,
        padDistance=10,
        additionalInfo=False,
    )
    extractor.enableImageTypeByName("LoG", not plain, customArgs={"sigma": [voxel_mm, 2.5 * voxel_mm]})
    return extractor


def _ball(image: sitk.Image, point_ras: str) -> sitk.Image:
    center = np.array(point_ras.split(), float) * [-1, -1, 1]
    places = sitk.PhysicalPointSource(
        sitk.sitkVectorFloat32, image.GetSize(), image.GetOrigin(), image.GetSpacing(), image.GetDirection()
    )
    inside = np.linalg.norm(sitk.GetArrayFromImage(places) - center, axis=-1) <= _BALL_RADIUS_MM
    ball = sitk.GetImageFromArray(inside.astype(np.uint8))
    ball.CopyInformation(image)
    return ball


def main(manifest: Path, sequence: str, out: Path, plain: bool) -> None:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    setVerbosity(logging.ERROR)
    logging.getLogger("radiomics").setLevel(logging.ERROR)
    with manifest.open(newline="") as file:
        cases = list(csv.DictReader(file))
    masked = "mask" in cases[0]
    extractor, rows = _extractor(_MASK_VOXEL_MM if masked else _POINT_VOXEL_MM, plain), []
    if not masked:
        extractor.enableFeatureClassByName("shape", False)  # Every ball has the same.
    started = time.process_time()
    for case in cases:
        image = sitk.ReadImage(str(manifest.parent / case[sequence]), sitk.sitkFloat32)
        lesion = sitk.ReadImage(str(manifest.parent / case["mask"])) > 0 if masked else _ball(image, case["point_ras"])
        found = {name: float(value) for name, value in extractor.execute(image, lesion).items()}
        rows.append({"case_id": case["case_id"], **found})
    print(time.process_time() - started)
    with out.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), "--plain" in sys.argv)
