"""Find images, and read what their headers say."""

import base64
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from PIL import ExifTags, Image

from mmmeta.datasets.split_names import whole_split_name
from mmmeta.utils.errors import UserError, first_few
from mmmeta.utils.saving import RECORD, Folder
from mmmeta.utils.wording import amount

MAX_PIXELS = 150_000_000
SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp")  # also written
READ_SUFFIXES = (*SUFFIXES, ".avif", ".gif", ".jp2", ".pgm", ".ppm")
UNREAD_SUFFIXES = (".heic", ".heif", ".jxl", ".dng", ".cr2", ".nef", ".arw", ".dcm", ".psd", ".exr")

Size = tuple[int, int]  # width, height
PathOrText = Path | str


class Header(NamedTuple):
    size: Size  # as stored
    format: str
    orientation: int = 1  # EXIF's tag
    is_16_bit: bool = False  # more than 8 bits
    bands: int = 3  # counted only in TIFF, where a fourth is seldom mere transparency
    pages: int = 1  # an animation counts as 2
    has_transparency: bool = False

    @property
    def turned(self) -> Size | None:
        """Return the size after the tag's turn or flip, if it asks for one."""
        return {2: self.size, 3: self.size, 4: self.size}.get(
            self.orientation, self.size[::-1] if 5 <= self.orientation <= 8 else None
        )


def is_visible(name: str) -> bool:
    """Say whether a file is the user's, and not an archiver's or a file manager's."""
    return not name.startswith((".", "__MACOSX"))


def walk_files(folder: PathOrText, suffixes: tuple[str, ...], with_ours: bool = False) -> Iterator[str]:
    """Yield files in sorted order, at every depth, and through links unless they lead in a circle.

    What mmmeta wrote is left out, unless `with_ours`.
    """

    def walk(folder: PathOrText, above: tuple[str, ...], ours: set[str]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in above or not os.path.isdir(real):
            return
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        if not with_ours and any(entry.name == RECORD for entry in entries):
            ours = ours | our_output_in(folder, may_be_data=not above)
        for entry in entries:
            if not is_visible(entry.name):
                continue
            if entry.is_dir():
                yield from walk(entry.path, (*above, real), ours)
            elif entry.name.lower().endswith(suffixes) and entry.path not in ours:
                yield entry.path

    return walk(folder, (), set())


def our_output_in(folder: PathOrText, may_be_data: bool) -> set[str]:
    """Return the paths of the files that mmmeta wrote below a folder.

    Pre-labels are a data set, where their folder is the one that was given, or is named as a split.
    """
    names = Folder(Path(folder)).written_names()
    if may_be_data or whole_split_name(os.path.basename(folder)):
        names = [
            name for name in names if name.lower().endswith(READ_SUFFIXES) and not name.startswith("images/")
        ]
    return {os.path.join(folder, *name.split("/")) for name in names}


def find_images(folder: Path, with_ours: bool = False) -> list[Path]:
    return list(map(Path, walk_files(folder, READ_SUFFIXES, with_ours)))


def unread_note(folder: Path) -> list[str]:
    names = list(map(os.path.basename, walk_files(folder, UNREAD_SUFFIXES)))
    note = (
        f"Left out {amount(len(names), 'image')} of a kind that is not read: {first_few(names)}. Convert to "
        "JPEG or PNG."
    )
    return [note] if names else []


def content_of(path: PathOrText) -> Any:
    """Return the path, or for a labelme file the image inside it."""
    if not str(path).lower().endswith(".json"):
        return path
    return io.BytesIO(base64.b64decode(json.loads(Path(path).read_bytes())["imageData"]))


@contextmanager
def refusing_damage(path: PathOrText) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise too_large(path) from None
    except Exception as error:  # each decoder has its own errors
        reason = getattr(error, "strerror", None) or "it is cut off, damaged or another kind of file"
        raise UserError(f"cannot read the image {path}: {reason}.") from error


def too_large(path: PathOrText) -> UserError:
    return UserError(f"{path} has more than {MAX_PIXELS:,} pixels, which is the limit. Cut it into tiles.")


@contextmanager
def opened(path: PathOrText) -> Iterator[Image.Image]:
    """Open an image's header alone, so that one past the limit is refused at once."""
    with refusing_damage(path), Image.open(content_of(path)) as image:
        if image.width * image.height > MAX_PIXELS:
            raise too_large(path)
        yield image


def header(path: PathOrText) -> Header:
    tiff_header = _tiff_header(path) if str(path).lower().endswith((".tif", ".tiff")) else None
    if tiff_header:
        return tiff_header
    with opened(path) as image:
        has_16_bit_colour = any(";16B" in str(tile[3]) for tile in getattr(image, "tile", [])[:1])
        is_animated = image.format != "MPO" and getattr(
            image, "is_animated", False
        )  # MPO's second is a preview
        return Header(
            image.size,
            image.format or "",
            orientation_in(image.info.get("exif")),
            is_16_bit=image.mode[0] in "IF" or has_16_bit_colour,
            pages=2 if is_animated else 1,
            has_transparency=has_transparency(image),
        )


def has_transparency(image: Image.Image) -> bool:
    return image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info


def orientation_in(exif: bytes | None) -> int:
    """Return EXIF's orientation. A block that cannot be parsed asks for no turn."""
    if not exif:
        return 1
    try:
        tags = Image.Exif()
        tags.load(exif)  # `getexif` would decode a whole PNG
        return int(tags.get(ExifTags.Base.Orientation, 1))
    except Exception:
        return 1


def _tiff_header(path: PathOrText) -> Header | None:
    """Read a header with number types or bands that Pillow does not know. Return None for the others."""
    import tifffile

    with refusing_damage(path), open(path, "rb") as file:
        if file.read(2) not in (b"II", b"MM"):
            return None
        file.seek(0)
        with tifffile.TiffFile(file) as tiff:
            page: Any = tiff.pages[0]
            if page.imagewidth * page.imagelength > MAX_PIXELS:
                raise too_large(path)
            is_plain = page.photometric in (1, 2) and page.bitspersample >= 8  # grey or RGB numbers
            size = (page.imagewidth, page.imagelength)
            tag = int(page.tags.valueof("Orientation", 1))
            is_16_bit = page.dtype.char not in "B?"
            pages = sum(not other.aspage().is_reduced for other in tiff.pages)
            if is_plain:
                return Header(size, "bands", tag, is_16_bit, page.samplesperpixel, pages)
            # Pillow turns the others as it decodes them.
            return Header(size if tag < 5 else size[::-1], "TIFF", 1, is_16_bit, 3, pages)
