"""How long a PACS export takes to become a manifest."""

import resource
import sys
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

from tools.benchmarks.bench import Bench

_VOLUMES = (("t2_tse_tra", 0), ("t2_tse_sag", 0), ("ep2d_ADC", 0), ("ep2d_diff", 50), ("ep2d_diff", 800))
_SLICES = 20


def _flat_export(folder: Path, files: int) -> Path:
    """A study of 100 files for each patient, shuffled into one folder. A header has as many elements as a scanner's."""
    folder.mkdir(exist_ok=True)
    if len(list(folder.glob("IM*"))) == files:
        return folder
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    image.SOPClassUID, image.Modality, image.ImageType = MRImageStorage, "MR", ["ORIGINAL", "PRIMARY", "M"]
    image.ImageOrientationPatient, image.PixelSpacing, image.EchoTime = [1, 0, 0, 0, 1, 0], [1, 1], 100
    image.set_pixel_data(np.ones((64, 64), np.int16), "MONOCHROME2", 16)
    private = image.private_block(0x0021, "benchmark", create=True)
    for element in range(100):
        private.add_new(element, "LO", "a scanner's setting")
    for index, name in enumerate(np.random.default_rng(0).permutation(files)):
        patient, place = divmod(index, len(_VOLUMES) * _SLICES)
        image.SeriesDescription, image.DiffusionBValue = _VOLUMES[place // _SLICES]
        image.PatientID, image.StudyInstanceUID = f"P{patient}", f"2.25.{patient + 1}"
        image.SeriesInstanceUID = generate_uid(entropy_srcs=[image.PatientID, image.SeriesDescription])
        image.SOPInstanceUID, image.InstanceNumber = generate_uid(), place
        image.ImagePositionPatient = [0, 0, 3 * (place % _SLICES)]
        image.save_as(folder / f"IM{name:06d}", enforce_file_format=True)
    return folder


def _cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def importing(bench: Bench) -> None:
    """The whole command, start-up included. The files are in the system's memory."""
    for files in (5000, 10_000, 20_000):
        folder, before = _flat_export(bench.work / f"export {files}", files), _cpu_seconds()
        command = sys.executable, "-m", "lesionkit", "manifest", "dicom", folder, "--task", "risk"
        finished = bench.launch(f"importing {files}", *command).wait()
        bench.note(f"s to import {files} DICOM files", finished.seconds)
        bench.note(f"CPU s to import {files} DICOM files", _cpu_seconds() - before)
        bench.note(f"peak host GB, {files} DICOM files", finished.peak_host_gb)
