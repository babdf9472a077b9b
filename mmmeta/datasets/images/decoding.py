"""The one way from a file, a PIL image or an array to a model's pixels."""

import math
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from mmmeta.datasets.images import image_files
from mmmeta.datasets.images.image_files import (
    Header,
    PathOrText,
    Size,
    content_of,
    header,
    opened,
    refusing_damage,
)
from mmmeta.utils.errors import SetupWarning, UserError

Range = tuple[float, float]
Source = str | os.PathLike[str] | np.ndarray | Image.Image

_OPENCV_FORMATS = ("JPEG", "MPO", "PNG", "BMP", "WEBP")  # as the frameworks decode them
_MOST_BANDS = 31  # an array with more has its channels first
_NEARLY_BLACK = 24
_NEARLY_ALL = 0.95
_NEARLY_WHITE = 230
_RANGE_SAMPLE = 64  # images
_OUTLIERS = 0.01  # per cent of the values, at each end


@dataclass(frozen=True)
class Decoding:
    """`range` are the values of a 16-bit image that become black and white. 8-bit images stay as they are."""

    bands: int = 3
    range: Range | None = None
    as_shown: bool = True  # transparent parts get a background. Stored models may have learnt without


USUAL = Decoding()


def read_image(source: Source, decoding: Decoding = USUAL, as_stored: bool = False) -> np.ndarray:
    """Return H x W x bands of uint8. Three bands are BGR, and any others keep the file's order.

    A photo is turned by its EXIF tag unless `as_stored`. An array is RGB.
    """
    if isinstance(source, np.ndarray):
        return _fitted(_checked(source), decoding, "the array")
    if not isinstance(source, Image.Image):
        return _read_file(Path(source), header(Path(source)), decoding, as_stored)
    file = getattr(source, "filename", "")
    if getattr(source, "tile", None) and os.path.isfile(file) and not source.tell():
        # It is not yet decoded, and Pillow would drop bits of 16-bit colour.
        return read_image(file, decoding, as_stored)
    tag = 1 if as_stored else image_files.orientation_in(source.info.get("exif"))
    return _turned(_fitted(_checked(_from_pillow(source, decoding)), decoding, "the image"), tag)


def read_labelled(path: Path, size: Size | None, as_stored: bool, decoding: Decoding = USUAL) -> np.ndarray:
    """Read an image the way up that has the labels' `size`. `as_stored` decides where both have."""
    image_header = header(path)
    is_clear = size is not None and image_header.turned not in (None, image_header.size)
    return _read_file(path, image_header, decoding, size == image_header.size if is_clear else as_stored)


def range_of(files: Sequence[Path]) -> Range | None:
    """Measure some 16-bit images, without the few most extreme values, such as hot pixels."""
    values = []
    if files:
        for path in files[:: math.ceil(len(files) / _RANGE_SAMPLE)]:
            try:
                raw = _raw(path, header(path), USUAL)
            except UserError:  # the loader names a damaged image
                continue
            step = max(1, round((raw.size / 250_000) ** 0.5))
            values.append(raw[::step, ::step].astype(np.float64).ravel())
    known = np.concatenate([np.zeros(0), *values])
    known = known[np.abs(known) < 1e30]  # not NaN, nor the ends of float32 that stand for "no data"
    if not len(known):
        return None
    low, high = np.percentile(known, [_OUTLIERS, 100 - _OUTLIERS], method="nearest").tolist()
    low, high = (low, high) if low < high else (float(known.min()), float(known.max()))
    return (low, high) if low < high else None


def range_note(stated: Range) -> str:
    return (
        f"In the 16-bit images, {stated[0]:g} is black and {stated[1]:g} is white. --range LOW HIGH sets "
        "that."
    )


def _read_file(path: Path, image_header: Header, decoding: Decoding, as_stored: bool) -> np.ndarray:
    import cv2

    is_plain = not image_header.is_16_bit and not (image_header.has_transparency and decoding.as_shown)
    if image_header.format in _OPENCV_FORMATS and is_plain and decoding.bands == 3:
        pixels = _from_opencv(path, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    else:
        pixels = _fitted(_raw(path, image_header, decoding), decoding, path)
    return _turned(pixels, 1 if as_stored else image_header.orientation)


def _raw(path: Path, image_header: Header, decoding: Decoding) -> np.ndarray:
    """Return H x W x C in the file's own type and order."""
    import cv2

    if image_header.format == "bands":
        import tifffile

        with refusing_damage(path), tifffile.TiffFile(path) as tiff:
            page: Any = tiff.pages[0]
            if page.axes[0] == "S":
                return np.moveaxis(page.asarray(), 0, -1)
            return np.atleast_3d(page.asarray())
    if image_header.format == "PNG" and image_header.is_16_bit:
        raw = np.atleast_3d(_from_opencv(path, cv2.IMREAD_UNCHANGED))
        if raw.shape[2] == 1:
            return raw
        return raw[..., [2, 1, 0, 3][: 4 if raw.shape[2] == 4 == decoding.bands else 3]]
    with opened(path) as image:
        vars(image)["filename"] = ""  # Pillow would map the file, which garbles a TIFF that its tag turns
        return _from_pillow(image, decoding)


def _from_opencv(path: PathOrText, flags: int) -> np.ndarray:
    import cv2

    with refusing_damage(path):
        content = content_of(path)
        data = np.fromfile(path, np.uint8) if content is path else np.frombuffer(content.getvalue(), np.uint8)
        pixels = cv2.imdecode(data, flags)
        if pixels is None:
            raise OSError
    return pixels


def _from_pillow(image: Image.Image, decoding: Decoding) -> np.ndarray:
    alpha_is_a_band = (image.mode, decoding.bands) in (("RGBA", 4), ("LA", 2))
    if image.mode[0] in "IF" or alpha_is_a_band:
        return np.atleast_3d(np.asarray(image))
    if decoding.as_shown and image_files.has_transparency(image):
        image = _on_a_background(image.convert("RGBA"))
    return np.atleast_3d(np.asarray(image if image.mode == "L" else image.convert("RGB")))


def _on_a_background(image: Image.Image) -> Image.Image:
    """Lay an image on white, as most viewers do, or on black if the drawing is all white."""
    pixels = np.asarray(image)
    visible = pixels[pixels[..., 3] > 0]
    if not len(visible):  # some programs leave the alpha channel at 0
        return image
    is_white = visible[:, :3].min() >= _NEARLY_WHITE
    return Image.alpha_composite(Image.new("RGBA", image.size, "black" if is_white else "white"), image)


def _checked(array: np.ndarray) -> np.ndarray:
    if (
        array.dtype.kind not in "uif"
        or array.ndim not in (2, 3)
        or np.atleast_3d(array).shape[2] > _MOST_BANDS
    ):
        raise UserError(
            f"expected an H x W or H x W x bands array, such as RGB of uint8, not {array.shape} of "
            f"{array.dtype}."
        )
    if not (array.size and array.shape[0] * array.shape[1] <= image_files.MAX_PIXELS):
        raise UserError(
            f"an image must have from 1 to {image_files.MAX_PIXELS:,} pixels, not the shape {array.shape}."
        )
    return np.atleast_3d(array)


def _fitted(raw: np.ndarray, decoding: Decoding, name: object) -> np.ndarray:
    import cv2

    has = raw.shape[2]
    wanted = decoding.bands
    if has < wanted != 3:
        raise UserError(f"{name} has {has} bands, and the model takes {wanted} (its backbone's in_channels).")
    taken = wanted
    if wanted in (1, 3):  # grey and colour turn into each other
        taken = 3 if has >= 3 else 1
    pixels = np.ascontiguousarray(_eight_bits(raw[..., :taken], decoding.range, name))
    if wanted == 3:
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if has >= 3 else cv2.COLOR_GRAY2BGR)
    if pixels.shape[2] > wanted:
        return np.atleast_3d(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))
    return pixels


def _eight_bits(raw: np.ndarray, stated: Range | None, name: object) -> np.ndarray:
    if raw.dtype == np.uint8:
        return raw
    if stated is None and raw.dtype.kind in "ui":
        pixels = np.clip(raw.astype(np.int64) >> 8, 0, 255).astype(np.uint8)  # as OpenCV reads 16 bits
    else:
        low, high = stated or (0, 1 if not (raw > 1).any() else 255)
        values = (raw.astype(np.result_type(raw, np.float32)) - low) * (255 / (high - low))
        pixels = np.nan_to_num(values, copy=False).clip(0, 255).round().astype(np.uint8)
    is_lost = pixels.max() < _NEARLY_BLACK or (pixels == 255).mean() > _NEARLY_ALL
    if is_lost and np.nanmin(raw) < np.nanmax(raw):
        cause = "the model has no saved range of values"
        if stated:
            cause = f"its values lie outside the model's range of {stated[0]:g} to {stated[1]:g}"
        message = f"A 16-bit image comes out nearly black or white, as {cause}. --range LOW HIGH sets one."
        warnings.warn(message, SetupWarning, stacklevel=1)
    return pixels


def _turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply EXIF's orientation. Pillow has no mode for most numbers of bands, so it turns one at a time."""
    if orientation == 1:
        return pixels
    bands = []
    for band in np.moveaxis(pixels, 2, 0):
        image = Image.fromarray(band)
        image.getexif()[ExifTags.Base.Orientation] = orientation
        bands.append(np.asarray(ImageOps.exif_transpose(image)))
    return np.dstack(bands)
