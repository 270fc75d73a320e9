"""Pictures of crops, seen as a radiologist would: anterior up, and the patient's right on the left."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image
from scipy import ndimage

from lesionkit.files import replacing

_OUTLINE = (255, 176, 0)


class Tile(NamedTuple):
    """An (x, y) slice in [0, 1], with a mask to outline or a map in [0, 1] to lay over it."""

    values: np.ndarray
    title: str = ""
    outline: np.ndarray | None = None
    heat: np.ndarray | None = None
    cross: bool = False


def _shown(plane: np.ndarray, side: int, resampling: Image.Resampling = Image.Resampling.BILINEAR) -> np.ndarray:
    image = Image.fromarray(np.ascontiguousarray(plane[::-1, ::-1].T, dtype=np.float32))
    return np.asarray(image.resize((side, round(side * plane.shape[1] / plane.shape[0])), resampling))


def rendered(tile: Tile, side: int) -> np.ndarray:
    """RGB bytes, `side` pixels wide."""
    rgb = np.repeat(_shown(tile.values, side).clip(0, 1)[..., None] * 255, 3, axis=2)
    if tile.heat is not None:
        heat = _shown(tile.heat, side).clip(0, 1)
        opacity = 0.6 * heat[..., None] ** 2
        rgb = rgb * (1 - opacity) + opacity * 255 * colormaps["autumn"](heat)[..., :3]
    if tile.outline is not None:
        inside = _shown(tile.outline, side) > 0.5
        rgb[inside & ~ndimage.binary_erosion(inside, border_value=1)] = _OUTLINE
    if tile.cross:
        row, column, arms = len(rgb) // 2, side // 2, np.r_[-9:-3, 4:10]
        rgb[row + arms, column] = rgb[row, column + arms] = _OUTLINE
    return rgb.astype(np.uint8)


def strip_jpeg(tiles: Sequence[Tile], side: int = 112) -> bytes:
    """Tiles side by side with no titles. It takes a millisecond, so a page can hold thousands."""
    stream = io.BytesIO()
    Image.fromarray(np.hstack([rendered(tile, side) for tile in tiles])).save(stream, "JPEG", quality=72, subsampling=0)
    return stream.getvalue()


def save_sheet(path: Path, rows: Sequence[Sequence[Tile]], title: str) -> None:
    figure = Figure(figsize=(2.4 * len(rows[0]), 2.6 * len(rows) + 0.5))
    figure.subplots_adjust(0.01, 0.01, 0.99, 1 - 0.7 / figure.get_figheight(), 0.03, 0.14)
    figure.suptitle(title, parse_math=False)
    for axes, tiles in zip(figure.subplots(len(rows), len(rows[0]), squeeze=False), rows, strict=True):
        for axis, tile in zip(axes, tiles, strict=True):
            axis.imshow(rendered(tile, 232))
            axis.set_title(tile.title, fontsize=10, parse_math=False)
            axis.set_axis_off()
    with replacing(path, durable=False) as stream:
        figure.savefig(stream, format="png", dpi=100, pil_kwargs={"compress_level": 1})
