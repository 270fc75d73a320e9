"""Reading single files through itk, which is imported on first use because that takes seconds."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.volume import LPS_TO_RAS, Volume, require_readable_size

_LOCK = threading.RLock()
"""itk loads its modules lazily, which is not safe across threads."""

IO_BY_SUFFIX = {".mha": "MetaImageIO", ".mhd": "MetaImageIO", ".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO"}


@contextmanager
def _quiet_itk() -> Iterator[Any]:
    """Whether it prints warnings is a setting of the whole process, so that is put back."""
    with _LOCK:
        import itk

        shown = itk.Object.GetGlobalWarningDisplay()
        itk.Object.SetGlobalWarningDisplay(False)
        try:
            yield itk
        finally:
            itk.Object.SetGlobalWarningDisplay(shown)


def read_with_itk(path: Path, io_name: str, layered: bool = False) -> Volume:
    """Read one file. If `layered`, its voxels may have several components, which become a fourth axis."""
    with _quiet_itk() as itk:
        io = getattr(itk, io_name).New()
        reader = itk.ImageFileReader[itk.Image[itk.F, 3]].New()
        reader.SetFileName(str(path))
        reader.SetImageIO(io)
        try:
            reader.UpdateOutputInformation()
            shape = [io.GetDimensions(axis) for axis in range(io.GetNumberOfDimensions())]
            if io.GetNumberOfComponents() > 1:
                shape.append(io.GetNumberOfComponents())
            require_readable_size(path, shape)
            if layered and io.GetNumberOfDimensions() == 3 and io.GetNumberOfComponents() > 1:
                pixel = itk.UC if io.GetComponentTypeAsString(io.GetComponentType()) == "unsigned_char" else itk.F
                reader = itk.ImageFileReader[itk.VectorImage[pixel, 3]].New(FileName=str(path), ImageIO=io)
            elif len(shape) < 3 or io.GetNumberOfComponents() > 1 or any(side > 1 for side in shape[3:]):
                raise UserError(f"{path} has the shape {tuple(shape)}, but one 3D volume is needed")
            reader.Update()
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[-1]
            raise UserError(f"{path} is truncated, damaged or of another type ({cause})") from None
        image = reader.GetOutput()
        affine = np.eye(4)
        affine[:3, :3] = itk.array_from_matrix(image.GetDirection()) * np.array(tuple(image.GetSpacing()))
        affine[:3, 3] = tuple(image.GetOrigin())
        data = np.array(itk.PyBuffer[type(image)].GetArrayViewFromImage(image)).swapaxes(0, 2)
    return Volume(data, LPS_TO_RAS @ affine, str(path))
