"""When a score may stand beside a published one: for the same recipe, on the same data."""

import json
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.config import Config

from mmmeta.config import batch
from mmmeta.config.files import origin
from mmmeta.flags import Flags
from mmmeta.utils.errors import first_few
from mmmeta.utils.shipped import shipped_as
from mmmeta.utils.wording import amount
from mmmeta.weights import zoo


class Score(NamedTuple):
    key: str  # in metrics.json
    to_percent: float
    tolerance: float  # in points; decoders, resizing and library versions move a score by less


SCORES = {
    "box AP": Score("coco/bbox_mAP", 100, 0.3),
    "mask AP": Score("coco/segm_mAP", 100, 0.3),
    "mIoU": Score("mIoU", 1, 0.3),
    "Top 1 Accuracy": Score("accuracy/top1", 1, 0.2),
}


class WholeSet(NamedTuple):
    training_images: int  # that a run is left with
    validation_images: int
    validation_objects: int | None = None


WHOLE_SETS = {
    "COCO": WholeSet(117_266, 5000, 36_781),
    "ADE20K": WholeSet(20_210, 2000),
    "ImageNet-1k": WholeSet(1_281_167, 50_000),
}

# These flags say where and on what a recipe runs. The batch is compared as a number.
_HARMLESS_FLAGS = {
    *("data", "format", "work_dir", "overwrite", "resume", "save_every", "seed", "launcher", "track"),
    *("tensorboard", "amp", "no_amp", "compile", "batch_size", "accumulate", "auto_scale_lr"),
    *("recipe", "cfg_options"),
}


class Source(NamedTuple):
    """The published recipe that a run starts from. It is saved with the run, as a dict."""

    name: str
    batch: int  # in all devices
    device_batch: int
    changes: list[str]  # in words

    @property
    def model(self) -> zoo.Model | None:
        """The authors' model, if they published a score for this recipe."""
        model = zoo.models().get(self.name)
        return model if model and model.scores else None


def scores_of(model: zoo.Model) -> dict[str, float]:
    """Return the published scores with the keys and the scales of metrics.json."""
    return {SCORES[name].key: value / SCORES[name].to_percent for name, value in model.scores.items()}


def source_of(cfg: Config, flags: Flags) -> Source | None:
    """Return the whole published recipe that a config inherits as it was opened, if there is one."""
    files = [] if flags.is_planned else origin.published_files(cfg)
    recipe = origin.as_written(files[-1], cfg.text) if files else {}
    if not all(map(recipe.get, ("model", "train_dataloader", "optim_wrapper"))):
        return None
    changes = [f"the settings in {file.name}" for file in origin.own_files(cfg)]
    values = {item.name: getattr(flags, item.name) for item in fields(flags)}
    given = [name for name, value in values.items() if value or isinstance(value, float)]
    changes += ["--" + name.replace("_", "-") for name in given if name not in _HARMLESS_FLAGS]
    options = [key for key in flags.cfg_options if not key.endswith(("num_workers", origin.BATCH_SIZE))]
    changes += [first_few(options)] if options else []
    name = shipped_as(files[-1]) or files[-1].stem
    return Source(name, batch.recipe_batch(recipe)[0], recipe["train_dataloader"].batch_size, changes)


def why_not_the_training_set(model: zoo.Model, images: int) -> str | None:
    whole = WHOLE_SETS[model.dataset].training_images
    if abs(images / whole - 1) < 0.01:  # versions of a data set, and of its filters, differ by a few
        return None
    return f"{images:,} training images, not {model.dataset}'s {whole:,}"


def why_not_the_whole_set(model: zoo.Model, scored: Mapping[str, Any]) -> str | None:
    """Say why an evaluation is not the authors'. `scored` is its entry in evaluations.json."""
    whole = WHOLE_SETS[model.dataset]
    name = f"{model.dataset}'s validation set"
    if scored["images"] != whole.validation_images:
        return (
            f"the score is of {amount(scored['images'], 'image')}, and {name} has {whole.validation_images:,}"
        )
    if whole.validation_objects:
        labels = Path(scored["labels"])
        objects = len(json.loads(labels.read_bytes())["annotations"]) if labels.suffix == ".json" else 0
        if objects != whole.validation_objects:
            wanted = whole.validation_objects
            return f"{labels.name} has {objects:,} objects in COCO's form, and {name} has {wanted:,}"
    return None
