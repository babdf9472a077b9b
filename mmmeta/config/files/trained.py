"""What a checkpoint or a model file says of its training. All the forms that releases wrote are read here."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmengine.config import Config, ConfigDict

from mmmeta.datasets.images.identity import DIGITS, SeenImages
from mmmeta.datasets.info import DatasetInfo
from mmmeta.datasets.transforms.image_loading import decoding_in
from mmmeta.tasks.resizing import evaluated_scale
from mmmeta.utils.nodes import datasets, type_of, walk
from mmmeta.weights.saved_config import saved_setting


@dataclass(frozen=True)
class Trained:
    """It is empty for weights that say nothing."""

    info: DatasetInfo = field(default_factory=DatasetInfo)
    seen: SeenImages = field(default_factory=SeenImages)
    datasets: tuple[ConfigDict, ...] = ()  # the configs of its training sets
    max_detections: int | None = None
    scale: float = 1.0  # by which the usual training image was enlarged
    tile: int | None = None
    score_threshold: float | None = None  # in a model file; a run has it in its history
    is_a_model_file: bool = False
    is_a_run: bool = False  # one of mmmeta's own
    bounds: tuple[int, int] | None = None  # to which its validation scaled an image

    @classmethod
    def from_meta(cls, meta: Mapping[str, Any]) -> "Trained":
        saved = meta.get("dataset_meta") or {}
        loader = ConfigDict(saved_setting(meta, "train_dataloader") or {})
        training_sets = tuple(datasets(loader)) if "dataset" in loader else ()
        first = training_sets[0] if training_sets and "mmmeta" in meta else {}
        # mmdet 2 and mmseg 0 wrote CLASSES.
        classes = tuple(saved.get("classes") or meta.get("CLASSES") or ())
        info = DatasetInfo(
            classes,
            category_ids=tuple(saved.get("category_ids") or ()),
            left_out=tuple(saved.get("left_out", ())),
            has_stacked_labels=bool(saved.get("has_stacked_labels")),
            decoding=decoding_in(saved if classes else {"as_shown": True}),
            flips=_saved_flips(meta, loader),
            root=Path(os.path.abspath(first["data_root"])) if first.get("data_root") else None,
            codes=tuple(saved.get("codes", ())),
            as_stored=bool(first.get("as_stored")),
            origin=first.get("origin"),
        )
        digests = _unpacked(saved.get("trained_contents", ""))
        sample_digests = _unpacked(saved.get("trained_images", ""))
        is_lost = "settings_in_file" in meta and not sample_digests
        seen = SeenImages(digests, sample_digests, frozenset(saved.get("trained_on", ())), is_lost)
        validation = saved_setting(meta, "val_dataloader") if "mmmeta" in meta else None
        return cls(
            info,
            seen,
            training_sets,
            saved.get("max_detections"),
            saved.get("scale", 1.0),
            saved.get("tile"),
            saved.get("score_threshold"),
            "settings_in_file" in meta,
            "mmmeta" in meta,
            evaluated_scale(Config({"val_dataloader": validation})),
        )

    def for_a_checkpoint(self) -> dict[str, Any]:
        """Return what a checkpoint's `dataset_meta` needs, beside the data set's own metainfo."""
        facts = {
            "max_detections": self.max_detections,
            "scale": self.scale,
            "tile": self.tile,
            "trained_contents": "".join(sorted(self.seen.digests)),
            "trained_images": "".join(sorted(self.seen.sample_digests)),
        }
        return {name: value for name, value in facts.items() if value}

    def for_a_model_file(self) -> dict[str, Any]:
        """Return what a model file says of its data. It is made to be shared, so none of it is of images."""
        facts = {
            **metainfo_of(self.info),
            "flips": self.info.flips,
            "max_detections": self.max_detections,
            "scale": self.scale,
            "score_threshold": self.score_threshold,
        }
        return {name: value for name, value in facts.items() if value is not None}


def metainfo_of(info: DatasetInfo) -> dict[str, Any]:
    """Return the facts that go into a data set's config, and from there into its checkpoints."""
    facts = {
        "classes": info.classes,
        "category_ids": info.category_ids,
        "left_out": info.left_out,
        "codes": info.codes,
        "value_range": info.decoding.range,
        "as_shown": info.decoding.as_shown,
        "bands": info.decoding.bands if info.decoding.bands != 3 else None,
        "has_stacked_labels": info.has_stacked_labels,
    }
    return {name: value for name, value in facts.items() if value}


def flips_in(loader: Any) -> tuple[str, ...]:
    """Return the directions in which a loader's pipeline flips images."""
    steps = [step for step in walk(loader) if type_of(step) == "RandomFlip" and step.get("prob")]
    return tuple(
        direction
        for direction in ("horizontal", "vertical")
        if any(direction in step.get("direction", "horizontal") for step in steps)
    )


def _saved_flips(meta: Mapping[str, Any], loader: ConfigDict) -> tuple[str, ...] | None:
    if loader:
        return flips_in(loader)
    flips = (meta.get("dataset_meta") or {}).get("flips")
    return None if flips is None else tuple(flips)


def _unpacked(text: str) -> frozenset[str]:
    return frozenset(text[start : start + DIGITS] for start in range(0, len(text), DIGITS))
