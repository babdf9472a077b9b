"""What a model finds in one image, in that image's own pixels, and how to draw it."""

import colorsys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

SCORE_THRESHOLD = 0.3

_TILE, _CELL = (480, 360), (486, 386)  # a picture on a sheet, and that with its margins and caption


@dataclass(frozen=True)
class Detections:
    boxes: np.ndarray  # N x 4 corners: x1, y1, x2, y2
    scores: np.ndarray  # N, best first
    labels: np.ndarray  # N indices into `classes`
    masks: np.ndarray | None  # N x H x W booleans
    classes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def names(self) -> list[str]:
        return [self.classes[label] for label in self.labels]

    def draw(self, image: np.ndarray, with_scores: bool = True) -> Image.Image:
        """`image` is RGB."""
        pixels = image.copy()
        for mask, label in zip(self.masks, self.labels, strict=True) if self.masks is not None else ():
            pixels[mask] = pixels[mask] // 2 + palette()[label % 255] // 2
        picture = Image.fromarray(pixels)
        pen, unit = ImageDraw.Draw(picture), max(1, round(max(picture.size) / 400))
        for box, score, label, name in reversed(
            list(zip(self.boxes, self.scores, self.labels, self.names, strict=True))
        ):
            pen.rectangle(
                [*np.minimum(box[:2], box[2:]), *np.maximum(box[:2], box[2:])],
                outline=tuple(palette()[label % 255].tolist()),
                width=unit,
            )
            _write(
                pen, (box[0] + 2 * unit, box[1] + unit), f"{name} {score:.2f}" if with_scores else name, unit
            )
        return picture


@dataclass(frozen=True)
class Segmentation:
    labels: np.ndarray  # H x W indices into `classes`
    classes: tuple[str, ...]

    def label_map(self) -> Image.Image:
        picture = Image.fromarray(self.labels.astype(np.uint8))
        picture.putpalette(palette().tobytes())
        return picture

    def draw(self, image: np.ndarray, with_scores: bool = True) -> Image.Image:
        return Image.blend(Image.fromarray(image), self.label_map().convert("RGB"), 0.5)


@dataclass(frozen=True)
class Classification:
    scores: np.ndarray  # one probability for each of `classes`
    classes: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.classes[self.scores.argmax()]

    def draw(self, image: np.ndarray, with_scores: bool = True) -> Image.Image:
        picture = Image.fromarray(image)
        text = f"{self.name} {self.scores.max():.2f}" if with_scores else self.name
        _write(ImageDraw.Draw(picture), (4, 2), text, max(1, round(max(picture.size) / 250)))
        return picture


Result = Detections | Segmentation | Classification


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
        _write(ImageDraw.Draw(page), (x, y + 3), caption[:55], 1.5)
    return page


def is_sheet(path: Path) -> bool:
    """By its grid, and by the black margin above each row."""
    with suppress(OSError, Image.DecompressionBombError), Image.open(path) as page:
        is_grid = not (page.width % _CELL[0] or page.height % _CELL[1])
        return is_grid and np.asarray(page.convert("L"))[:: _CELL[1]].mean() < 4
    return False


def _write(pen: ImageDraw.ImageDraw, place: tuple[float, float], text: str, unit: float) -> None:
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
