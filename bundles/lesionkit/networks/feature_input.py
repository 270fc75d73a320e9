"""All that a `features` model reads of a lesion, as one image, so that it goes wherever a crop goes.

The image is (sequences, x, y, 9). Its middle three slices are the scans'. In the first channel, the three before them
are the lesion's mask, and the three after them hold the measurements.
"""

import torch
from torch import Tensor

SIDE, SLICES = 112, 3
SHAPE = (SIDE, SIDE, 3 * SLICES)


def feature_image(slices: Tensor, lesion: Tensor, measurements: Tensor) -> Tensor:
    """Exact in half precision, as crops are cached so: a measurement is a rounded value, its remainder, and a flag."""
    mask, table = torch.zeros_like(slices), torch.zeros_like(slices)
    mask[0] = lesion
    values = measurements.nan_to_num()
    rounded = values.half().float()
    table[0].view(-1, SLICES)[: len(values)] = torch.stack([rounded, values - rounded, ~measurements.isnan()], dim=1)
    return torch.cat([mask, slices, table], dim=3).half().float()


def as_pictures(slices: Tensor) -> Tensor:
    """(…, x, y, slices) to (…, slices, rows, columns), with the patient's front at the top and right on the left."""
    return slices.transpose(2, 4).flip(3, 4)


def pictures_in(image: Tensor) -> tuple[Tensor, Tensor]:
    """Of a batch: each sequence's pictures, and the lesion's."""
    mask, slices, _ = image.chunk(3, dim=4)
    return as_pictures(slices), as_pictures(mask[:, :1])[:, 0]


def measurements_in(image: Tensor, count: int) -> Tensor:
    """Of a batch, with NaN for those that could not be taken."""
    table = image.chunk(3, dim=4)[2][:, 0].flatten(1, 2)[:, :count]
    return (table[:, :, 0] + table[:, :, 1]).masked_fill(table[:, :, 2] < 0.5, float("nan"))
