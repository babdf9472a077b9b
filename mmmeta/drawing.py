"""Colours, captions, and sheets of pictures."""

import colorsys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

_TILE, _CELL = (480, 360), (486, 386)  # a picture on a sheet, and that with its margins and caption


@cache
def palette() -> np.ndarray:
    """256 colours whose neighbours differ most. The last, for ignored pixels, is black."""
    hues = [
        colorsys.hsv_to_rgb(index * 0.618 % 1, 0.9 - index // 8 % 2 * 0.4, 1 - index % 3 * 0.15)
        for index in range(255)
    ]
    return (np.array([*hues, (0, 0, 0)]) * 255).astype(np.uint8)


def sheet(pictures: Sequence[Image.Image], captions: Sequence[str], columns: int) -> Image.Image:
    width, height = _CELL
    page = Image.new("RGB", (columns * width, -(-len(pictures) // columns) * height))
    for index, (picture, caption) in enumerate(zip(pictures, captions, strict=True)):
        x, y = index % columns * width + 3, index // columns * height
        page.paste(ImageOps.contain(picture, _TILE), (x, y + 22))
        write(ImageDraw.Draw(page), (x, y + 3), caption[:55], 1.5)
    return page


def is_sheet(path: Path) -> bool:
    """By its grid, and by the black margin above each row."""
    with suppress(OSError, Image.DecompressionBombError), Image.open(path) as page:
        is_grid = not (page.width % _CELL[0] or page.height % _CELL[1])
        return is_grid and np.asarray(page.convert("L"))[:: _CELL[1]].mean() < 4
    return False


def write(pen: ImageDraw.ImageDraw, place: tuple[float, float], text: str, unit: float) -> None:
    text, font = " ".join(text.split()), _font(round(9 * unit))
    *_, width, height = pen.textbbox((0, 0), text, font, stroke_width=1)
    inside = np.minimum(place, np.subtract(pen.im.size, (width, height))).clip(0)
    pen.text(tuple(inside), text, "white", font, stroke_width=1, stroke_fill="black")


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    import matplotlib  # MMEngine needs it, and Pillow's own font has no accents

    return ImageFont.truetype(
        f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", size
    )  # no Path before Pillow 10.2
