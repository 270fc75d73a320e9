"""Writing small DICOM series."""

import numpy as np
from pydicom import dcmread
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid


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


def edit(files, **values):
    """Set elements in each file. None removes one."""
    for file in files:
        image = dcmread(file)
        for keyword, value in values.items():
            image.pop(keyword) if value is None else setattr(image, keyword, value)
        image.save_as(file)


def write_enhanced(path, files):
    """The slices in `files` as the frames of one enhanced file, in that order."""

    def group(source, **sequences):
        item = Dataset()
        for sequence, keywords in sequences.items():
            setattr(item, sequence, [Dataset({source[key].tag: source[key] for key in keywords if key in source})])
        return item

    slices, image = [dcmread(file) for file in files], dcmread(files[0])
    own = {
        "PlanePositionSequence": ["ImagePositionPatient"],
        "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
    }
    shared = {"PlaneOrientationSequence": ["ImageOrientationPatient"], "PixelMeasuresSequence": ["PixelSpacing"]}
    image.PerFrameFunctionalGroupsSequence = [group(one, **own) for one in slices]
    image.SharedFunctionalGroupsSequence = [group(slices[0], **shared)]
    for keywords in (own | shared).values():
        for keyword in keywords:
            image.pop(keyword, None)
    image.SOPClassUID, image.NumberOfFrames = EnhancedMRImageStorage, len(slices)
    image.PixelData = b"".join(one.PixelData for one in slices)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save_as(path, enforce_file_format=True)
    return path
