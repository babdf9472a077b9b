"""Colours, boxes, captions and sheets of pictures."""

import colorsys
import math
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

_PICTURE = (480, 360)  # on a sheet
_CELL = (486, 386)  # the picture with its margins and caption


class Box(NamedTuple):
    corners: Sequence[float]  # x1, y1, x2, y2
    colour: tuple[int, ...]
    line_width: int
    caption: str = ""


@cache
def palette() -> np.ndarray:
    """Return 256 colours whose neighbours differ most. The last, for ignored pixels, is black."""
    hues = [
        colorsys.hsv_to_rgb(index * 0.618 % 1, 0.9 - index // 8 % 2 * 0.4, 1 - index % 3 * 0.15)
        for index in range(255)
    ]
    return (np.array([*hues, (0, 0, 0)]) * 255).astype(np.uint8)


def sheet(pictures: Sequence[Image.Image], captions: Sequence[str], columns: int) -> Image.Image:
    width, height = _CELL
    page = Image.new("RGB", (columns * width, math.ceil(len(pictures) / columns) * height))
    for index, (picture, caption) in enumerate(zip(pictures, captions, strict=True)):
        x = index % columns * width + 3
        y = index // columns * height
        page.paste(ImageOps.contain(picture, _PICTURE), (x, y + 22))
        write(ImageDraw.Draw(page), (x, y + 3), caption[:55], 1.5)
    return page


def draw_boxes(picture: Image.Image, boxes: Iterable[Box], unit: float) -> None:
    """Draw boxes, the later ones on top. `unit` scales the captions."""
    pen = ImageDraw.Draw(picture)
    for box in boxes:
        (left, top), (right, bottom) = np.sort(np.reshape(box.corners, (2, 2)), axis=0).tolist()
        pen.rectangle((left, top, right, bottom), outline=box.colour, width=box.line_width)
        if not box.caption:
            continue
        caption_height = 11 * unit
        would_cover_it = bottom - top < 2 * caption_height
        caption_top = top - caption_height if would_cover_it else top + unit
        write(pen, (left + 2 * unit, caption_top), box.caption, unit)


def write(pen: ImageDraw.ImageDraw, position: tuple[float, float], text: str, unit: float) -> None:
    text = " ".join(text.split())
    text, font_file = _in_a_font(text)
    font = _font(font_file, round(9 * unit))
    *_, width, height = pen.textbbox((0, 0), text, font, stroke_width=1)
    inside = np.minimum(position, np.subtract(pen.im.size, (width, height))).clip(0)
    pen.text(tuple(inside), text, "white", font, stroke_width=1, stroke_fill="black")


@cache
def _font(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)


def _in_a_font(text: str) -> tuple[str, str]:
    """Return a font that has all the characters. If there is none, they are shown by their numbers."""
    usual = _font_files()[0]
    lacking = frozenset(character for character in text if ord(character) not in _characters_in(usual))
    file = _font_with(frozenset(text) - {" "}) if lacking else usual
    if file is None:
        return "".join(f"[{ord(item):X}]" if item in lacking else item for item in text), usual
    return text, file


@lru_cache(maxsize=1024)
def _font_with(characters: frozenset[str]) -> str | None:
    codes = set(map(ord, characters))
    return next((file for file in _font_files() if codes <= _characters_in(file)), None)


@cache
def _font_files() -> list[str]:
    """Return matplotlib's font, since Pillow's own has no accents, and then the machine's."""
    from matplotlib import font_manager, get_data_path  # MMEngine needs it too

    installed = {
        font.fname for font in font_manager.fontManager.ttflist if not font.fname.startswith(get_data_path())
    }
    return [f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf", *sorted(installed)]


@cache
def _characters_in(file: str) -> frozenset[int]:
    from matplotlib import font_manager

    return frozenset(font_manager.get_font(file).get_charmap())
