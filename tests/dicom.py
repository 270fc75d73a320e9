"""Writing small DICOM series with pydicom, a library independent of the one that reads them."""

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid


def write_series(folder, data, affine, names=None, slope=1, description="t2_tse_tra", study=None):
    """`data` is (x, y, slices) of whole numbers, and `affine` is RAS. Returns the files, in the order of the slices."""
    folder.mkdir(parents=True, exist_ok=True)
    lps = np.diag([-1, -1, 1, 1]) @ affine
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    series, study = generate_uid(), study or generate_uid()
    files = []
    for index in range(data.shape[2]):
        image = Dataset()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        image.SOPClassUID, image.SOPInstanceUID, image.Modality = MRImageStorage, generate_uid(), "MR"
        image.StudyInstanceUID, image.SeriesInstanceUID, image.FrameOfReferenceUID = study, series, study
        image.PatientID, image.PatientName, image.SeriesDescription = "phantom", "Phantom", description
        image.StudyDate, image.StudyTime, image.SeriesNumber, image.InstanceNumber = "20240101", "120000", 1, index + 1
        image.ImageOrientationPatient = [f"{x:.8f}" for x in (lps[:3, :2] / spacing[:2]).T.ravel()]
        image.ImagePositionPatient = [f"{x:.5f}" for x in (lps @ [0, 0, index, 1])[:3]]
        image.PixelSpacing, image.SliceThickness = [f"{spacing[1]:.6f}", f"{spacing[0]:.6f}"], f"{spacing[2]:.4f}"
        image.RescaleSlope, image.RescaleIntercept = slope, 0
        pixels = np.ascontiguousarray(np.rint(data[:, :, index].T / slope), dtype=np.int16)
        image.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
        files.append(folder / (names[index] if names else f"{index:03d}.dcm"))
        image.save_as(files[-1], enforce_file_format=True)
    return files
