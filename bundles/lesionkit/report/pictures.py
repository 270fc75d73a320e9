"""Pictures of crops, seen as a radiologist would: anterior up, and the patient's right on the left."""

import io
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from lesionkit.files import replacing
from matplotlib import colormaps, get_data_path
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

_OUTLINE = (255, 176, 0)
_SHEET_TILE, _GAP, _LINE = 232, 8, 26  # In pixels.
_FONT = str(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))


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


def strip_jpeg(*rows: Sequence[Tile], side: int = 112) -> bytes:
    """Tiles side by side with no titles. It takes a millisecond, so a page can hold thousands."""
    stream = io.BytesIO()
    pixels = np.vstack([np.hstack([rendered(tile, side) for tile in tiles]) for tiles in rows])
    Image.fromarray(pixels).save(stream, "JPEG", quality=72, subsampling=0)
    return stream.getvalue()


def save_sheet(path: Path, rows: Sequence[Sequence[Tile]], title: str) -> None:
    """Titled tiles as a PNG. matplotlib would take longer over it than a network takes over the case."""
    across, down = _SHEET_TILE + _GAP, _SHEET_TILE + _GAP + _LINE
    sheet = Image.new("RGB", (across * len(rows[0]) + _GAP, down * len(rows) + _LINE + _GAP), "white")
    write = partial(ImageDraw.Draw(sheet).text, fill="black", anchor="mm")
    write((sheet.width / 2, _GAP + _LINE / 2), " ".join(title.split()), font=ImageFont.truetype(_FONT, 17))
    for row, tiles in enumerate(rows):
        for column, tile in enumerate(tiles):
            left, top = _GAP + across * column, _GAP + 2 * _LINE + down * row
            write((left + _SHEET_TILE / 2, top - _LINE / 2), tile.title, font=ImageFont.truetype(_FONT, 14))
            sheet.paste(Image.fromarray(rendered(tile, _SHEET_TILE)), (left, top))
    with replacing(path, durable=False) as stream:
        sheet.save(stream, "PNG", compress_level=1)
