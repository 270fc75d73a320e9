"""The pixels of a DICOM file, before any slope."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.itk_formats import read_with_itk

_LAYOUT = (
    *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation"),
)


def stored_values(file: Path, header: Any) -> np.ndarray:
    """As (frames, rows, columns), with high values bright."""
    from pydicom import uid

    if not header.file_meta.get("TransferSyntaxUID"):
        explicit = uid.ExplicitVRLittleEndian if header.is_little_endian else uid.ExplicitVRBigEndian
        header.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if header.is_implicit_VR else explicit
    if header.file_meta.TransferSyntaxUID.is_compressed:
        values = _decompressed(file, header)
    else:
        values = header.pixel_array
        if values.dtype.kind != "f" and (unused := 8 * values.itemsize - header.BitsStored):
            values = (values << unused) >> unused  # They may hold an overlay, which pydicom 2 leaves in.
    if header.get("PhotometricInterpretation") == "MONOCHROME1":
        values = (-1 if header.PixelRepresentation else 2**header.BitsStored - 1) - values
    return values.reshape(int(header.get("NumberOfFrames") or 1), header.Rows, header.Columns)


def _decompressed(file: Path, header: Any) -> np.ndarray:
    """itk has the decoders that pydicom lacks. It gets the pixels alone, or it would put one slope on all frames."""
    from pydicom import uid
    from pydicom.dataset import Dataset, FileMetaDataset

    bare = Dataset()
    for keyword in (*_LAYOUT, "PixelData"):
        if keyword in header:
            bare.add(header[keyword])
    bare.SOPClassUID, bare.SOPInstanceUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage, uid.generate_uid()
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = syntax = header.file_meta.TransferSyntaxUID
    bare.is_little_endian, bare.is_implicit_VR = True, False
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "pixels.dcm")
        bare.save_as(copy, write_like_original=False)
        try:
            return read_with_itk(copy, "GDCMImageIO").data.T.astype(float)
        except UserError:
            raise UserError(f"{file} is damaged, or its compression ({syntax.name}) cannot be undone") from None
