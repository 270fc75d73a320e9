"""One small tilted volume, to write in each format, and a crop with no files."""

import nibabel as nib
import numpy as np
import torch
from lesionkit.imaging.brain_crop import CropBrainLesiond
from lesionkit.imaging.loading import read_volume
from monai.data import MetaTensor
from scipy.spatial.transform import Rotation

from tests.helpers import BRAIN

DATA = np.random.default_rng(0).integers(0, 500, (9, 8, 7)).astype(np.int16) * 2
AFFINE = nib.affines.from_matvec(Rotation.from_rotvec([0.4, 0.1, -0.2]).as_matrix() * [-0.6, -0.8, 3], [12, -30, 4])


def write_with_itk(path, data, affine):
    import itk

    lps = np.diag([-1, -1, 1, 1]) @ affine
    image = itk.image_from_array(np.ascontiguousarray(data.T))
    image.SetSpacing(nib.affines.voxel_sizes(lps).tolist())
    image.SetOrigin(lps[:3, 3].tolist())
    image.SetDirection(np.ascontiguousarray(lps[:3, :3] / nib.affines.voxel_sizes(lps)))
    itk.imwrite(image, str(path))
    return str(path)


def assert_reads_as(path, data=DATA, affine=AFFINE):
    volume = read_volume(path).canonical()
    expected = nib.as_closest_canonical(nib.Nifti1Image(np.asarray(data, float), affine))
    np.testing.assert_allclose(volume.data, expected.get_fdata(), rtol=1e-5)
    np.testing.assert_allclose(volume.affine, expected.affine, atol=2e-3)
    return volume


def crop_of_tensors(arrays, **settings):
    """As MONAI Deploy's stock operator runs it: with no loading step, and the first sequence called `image`."""
    tensors = {name: MetaTensor(torch.from_numpy(data.copy())[None]) for name, data in arrays.items()}
    tensors["image"] = tensors.pop(BRAIN[0])
    return CropBrainLesiond(BRAIN, **settings)(tensors)["image"].as_tensor().float().numpy()
