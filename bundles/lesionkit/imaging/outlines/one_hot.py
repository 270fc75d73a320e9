"""Masks with a channel for each label, as segmentation networks give them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.mask_kinds import MAX_SMALL_LABEL
from lesionkit.imaging.masks import mask_values
from lesionkit.imaging.volume import Volume


def merged_channels(stack: Volume, mask_value: Any, scans: Iterable[Volume]) -> Volume:
    """The channels that `mask_value` numbers, or all. They count from 1, and a background channel does not count."""
    shape = stack.data.shape
    if any(shape[1:] == scan.data.shape != shape[:3] for scan in scans):
        raise UserError(f"{stack.name} has the shape {shape}, with its channels first. Save it with them last")
    channels = [stack.data[..., index] for index in range(shape[3])]
    labels = [channel for channel in channels if not _is_background(channel)]
    if not labels or len(channels) - len(labels) > 1 or any(map(_has_several_labels, labels)):
        raise UserError(f"{stack.name} has the shape {shape}, but is not a mask with one channel for each label")
    wanted = mask_values(mask_value) or range(1, len(labels) + 1)
    if not set(wanted) <= set(range(1, len(labels) + 1)):
        raise UserError(f"the mask {stack.name} has the channels 1 to {len(labels)}, and no channel {mask_value}")
    chosen = [labels[int(number) - 1] for number in wanted]
    if (
        stack.data.dtype.kind == "f"
        and len(labels) < len(channels)
        and np.allclose(stack.data[::3, ::3].sum(axis=3), 1, atol=0.02)
    ):
        return replace(stack, data=reduce(np.add, chosen))  # Shares of one probability.
    return replace(stack, data=reduce(np.fmax, chosen))


def _is_background(channel: np.ndarray) -> bool:
    corners = channel[np.ix_(*([0, -1],) * 3)]
    return bool(np.count_nonzero(corners > max(np.nanmax(channel) / 2, 0)) > 4)


def _has_several_labels(channel: np.ndarray) -> bool:
    values = np.unique(channel[channel > 0])
    return len(values) > 1 and values[-1] <= MAX_SMALL_LABEL and bool((values == np.rint(values)).all())
