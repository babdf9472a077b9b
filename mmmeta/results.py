"""What a model finds in one image, in that image's own pixels, and how to draw it."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from mmmeta.data.decoding import Source, read_image
from mmmeta.drawing import palette, write
from mmmeta.errors import UserError, suggestion
from mmmeta.patches import Patches, cut_out

SCORE_THRESHOLD = 0.3

_MOST_CAPTIONS = 40  # more would hide the objects


class _WholeWhenAsked:
    """A field that may be given `Patches`, and is always read as an array."""

    def __get__(self, owner: Any, kind: Any = None) -> Any:
        if owner is None:
            raise AttributeError  # so the field has no default
        if isinstance(held := vars(owner)["masks"], Patches):
            held = vars(owner)["masks"] = held.whole()
        return held

    def __set__(self, owner: Any, value: np.ndarray | Patches | None) -> None:
        vars(owner)["masks"] = value


class Detection(NamedTuple):
    box: np.ndarray
    score: float
    label: int
    name: str


@dataclass(frozen=True, repr=False)
class Detections:
    boxes: np.ndarray  # N x 4 corners: x1, y1, x2, y2
    scores: np.ndarray  # N, best first
    labels: np.ndarray  # N indices into `classes`
    masks: _WholeWhenAsked = _WholeWhenAsked()  # N x H x W booleans, or None
    classes: tuple[str, ...]  # type: ignore[misc]

    def __repr__(self) -> str:
        return f"Detections({self.counts()})"

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Detection]:
        return map(Detection, self.boxes, self.scores.tolist(), self.labels.tolist(), self.names)

    def __getitem__(self, index: Any) -> "Detections":
        """By a place, a slice, a list of places or an array of booleans."""
        kept, masks = np.arange(len(self))[index].reshape(-1), vars(self)["masks"]
        masks = None if masks is None else masks[kept]
        return Detections(self.boxes[kept], self.scores[kept], self.labels[kept], masks, self.classes)

    @property
    def names(self) -> list[str]:
        return [self.classes[label] for label in self.labels]

    @property
    def _patches(self) -> Patches | None:
        masks = vars(self)["masks"]
        return Patches(list(map(cut_out, masks)), masks.shape[1:]) if isinstance(masks, np.ndarray) else masks

    def filter(self, classes: str | Collection[str] | None = None, min_score: float = 0.0) -> "Detections":
        names = self.classes if classes is None else [classes] if isinstance(classes, str) else classes
        if unknown := [name for name in names if name not in self.classes]:
            raise UserError(
                f"the model has no class {unknown[0]!r}.{suggestion(str(unknown[0]), self.classes)}"
            )
        is_named = np.isin(self.labels, [self.classes.index(name) for name in names])
        return self[is_named & (self.scores >= min_score)]

    def counts(self) -> dict[str, int]:
        return dict(Counter(self.names))

    def to_json(self) -> str:
        return json.dumps(self._records())

    def to_supervision(self) -> Any:
        import supervision

        names = {"class_name": np.array(self.names, str)}
        masks = self.masks if len(self) else None
        return supervision.Detections(self.boxes, masks, self.scores, self.labels, data=names)  # type: ignore[arg-type]

    def _records(self) -> list[dict[str, Any]]:
        records: list[dict[str, Any]] = [
            {
                "class_name": name,
                "bbox": [round(side, 2) for side in (x1, y1, x2 - x1, y2 - y1)],
                "score": score,
            }
            for (x1, y1, x2, y2), score, name in zip(
                self.boxes.tolist(), self.scores.tolist(), self.names, strict=True
            )
        ]
        for record, code in zip(
            records, masks.run_length_codes() if (masks := self._patches) else (), strict=False
        ):
            record["segmentation"] = {"size": code["size"], "counts": code["counts"].decode()}
        return records

    def draw(self, image: Source, with_scores: bool = True) -> Image.Image:
        """`image` is a path, a PIL image or an RGB array."""
        pixels, masks = _rgb(image), self._patches
        for patch, label in zip(masks.items if masks else (), self.labels, strict=False):
            window = pixels[patch.window]
            window[patch.pixels] = window[patch.pixels] // 2 + palette()[label % 255] // 2
        picture = Image.fromarray(pixels)
        pen, unit = ImageDraw.Draw(picture), max(1, round(max(picture.size) / 400))
        for box, score, label, name in reversed(list(self)):
            corners = [*np.minimum(box[:2], box[2:]), *np.maximum(box[:2], box[2:])]
            width = int(np.clip(np.abs(box[2:] - box[:2]).min() / 8, 1, unit))
            pen.rectangle(corners, outline=tuple(palette()[label % 255].tolist()), width=width)
            if len(self) <= _MOST_CAPTIONS:
                write(
                    pen,
                    (box[0] + 2 * unit, box[1] + unit),
                    f"{name} {score:.2f}" if with_scores else name,
                    unit,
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

    def draw(self, image: Source, with_scores: bool = True) -> Image.Image:
        return Image.blend(Image.fromarray(_rgb(image)), self.label_map().convert("RGB"), 0.5)

    def counts(self) -> dict[str, int]:
        """Of pixels."""
        counts = np.bincount(self.labels.ravel()).tolist()
        return {name: count for name, count in zip(self.classes, counts, strict=False) if count}

    def to_json(self) -> str:
        return json.dumps([{"class_name": name, "pixels": count} for name, count in self.counts().items()])


@dataclass(frozen=True)
class Classification:
    scores: np.ndarray  # one probability for each of `classes`
    classes: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.classes[self.scores.argmax()]

    def counts(self) -> dict[str, int]:
        return {self.name: 1}

    def to_json(self) -> str:
        return json.dumps(self._records())

    def _records(self) -> list[dict[str, Any]]:
        return [{"class_name": self.name, "score": round(float(self.scores.max()), 5)}]

    def draw(self, image: Source, with_scores: bool = True) -> Image.Image:
        picture = Image.fromarray(_rgb(image))
        text = f"{self.name} {self.scores.max():.2f}" if with_scores else self.name
        write(ImageDraw.Draw(picture), (4, 2), text, max(1, round(max(picture.size) / 250)))
        return picture


Result = Detections | Segmentation | Classification


def _rgb(image: Source) -> np.ndarray:
    return read_image(image)[..., ::-1].copy()
