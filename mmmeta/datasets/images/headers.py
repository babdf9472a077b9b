"""What the headers of a data set's images say, taken together."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mmmeta.datasets.images.image_files import Header, Size, header
from mmmeta.utils.errors import UserError, first_few
from mmmeta.utils.wording import amount


@dataclass
class ImageHeaders:
    """Counts of what is unusual among the images."""

    upright: int = 0  # photos that were labelled after their EXIF rotation, as some tools show them
    stored: int = 0  # and before it
    has_transparency: bool = False
    unclear: list[str] = field(default_factory=list)
    files_16_bit: list[Path] = field(default_factory=list)
    paged: list[str] = field(default_factory=list)
    bands: dict[int, list[str]] = field(default_factory=dict)  # those with other than 1 or 3

    @classmethod
    def joining(cls, parts: Iterable["ImageHeaders"]) -> "ImageHeaders":
        joined = cls()
        for part in parts:
            joined.upright += part.upright
            joined.stored += part.stored
            joined.has_transparency |= part.has_transparency
            joined.unclear += part.unclear
            joined.files_16_bit += part.files_16_bit
            joined.paged += part.paged
            for bands, names in part.bands.items():
                joined.bands.setdefault(bands, []).extend(names)
        return joined

    def add(self, path: Path, image_header: Header) -> None:
        self.has_transparency |= image_header.has_transparency
        if image_header.is_16_bit:
            self.files_16_bit.append(path)
        if image_header.pages > 1:
            self.paged.append(path.name)
        if image_header.bands not in (1, 3):
            self.bands.setdefault(image_header.bands, []).append(path.name)

    def check(self, path: Path, labelled: Size, labels: Path, image_header: Header | None = None) -> None:
        image_header = image_header or header(path)
        self.add(path, image_header)
        stored = image_header.size
        turned = image_header.turned
        if labelled not in (stored, turned):
            raise UserError(
                f"{labels} is for an image of {labelled[0]} x {labelled[1]}, but {path} is "
                f"{stored[0]} x {stored[1]}. The sizes must match: export the two together."
            )
        if turned == stored:
            self.unclear.append(path.name)
        elif turned is not None:
            self.upright += labelled == turned
            self.stored += labelled == stored

    def notes(self, bands_used: int, as_stored: bool) -> list[str]:
        notes = [
            f"There are {bands} bands in {amount(len(names), 'image')}, and the model takes {bands_used}: "
            f"{first_few(names)}. "
            f"To train on all of them, add --cfg-options model.backbone.in_channels={bands}."
            for bands, names in self.bands.items()
            if bands != bands_used
        ]
        if self.paged:
            notes.append(
                f"Only the first page or frame is read of {amount(len(self.paged), 'file')}: "
                f"{first_few(self.paged)}."
            )
        if self.unclear:
            choice = "ignoring the tag, as for the other photos" if as_stored else "obeying the tag"
            notes.append(
                f"Sizes cannot tell whether {first_few(self.unclear)} were labelled before or after their "
                f"EXIF rotation; {choice}. Check with `mmmeta inspect`."
            )
        return notes
