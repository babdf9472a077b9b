"""--weights, and fetching the weights before anything slow starts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmmeta.config.files.reading import has_our_backbone
from mmmeta.config.files.stored import default_checkpoint, read_meta
from mmmeta.tasks import task_of
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import is_from_timm, walk
from mmmeta.weights.catalogue import PUBLISHED
from mmmeta.weights.files import read_checkpoint, tensors_in
from mmmeta.weights.fresh_parts import afresh_in_words
from mmmeta.weights.loading import read_weights
from mmmeta.weights.sources import locate


def set_weights(cfg: Config, weights: str, any_heads: bool = False) -> None:
    """Apply "none", or weights of any kind. A model with the config's heads loads whole.

    With `any_heads`, so does another model for the config's task. The best recipe then takes that model over.
    """
    cfg.load_from = None
    cfg.pop("reinit", None)
    drop_backbone_weights(cfg)
    if weights.lower() == "none":
        return
    weights = with_checkpoint(weights)
    path = Path(weights).expanduser()
    source = str(path.absolute()) if path.exists() and weights not in PUBLISHED else weights
    if is_from_timm(cfg.model.get("backbone")) and not _is_whole_model(weights):
        cfg.model.backbone.init_cfg = {"type": "Pretrained", "checkpoint": source}
        return
    names = list(read_weights(weights))
    parts = {name.partition(".")[0] for name in names}
    heads = {part for part in parts if part.endswith("head")}
    own_heads = {key for key, value in cfg.model.items() if key.endswith("head") and value}
    if (heads and heads == own_heads) or (any_heads and task_of(cfg).config.is_whole_model(names)):
        cfg.load_from = source
    else:
        cfg.model.backbone.init_cfg = {"type": "Pretrained", "checkpoint": source}


def with_checkpoint(weights: str) -> str:
    """Return a work directory's checkpoint, or any other weights as they are."""
    path = Path(weights).expanduser()
    of_a_run = default_checkpoint(path) if path.is_dir() and weights not in PUBLISHED else None
    return str(of_a_run or weights)


def set_reinit(cfg: Config, parts: Sequence[str], starts_frozen: bool) -> None:
    """Have these parts start afresh. It is called once the recipe is whole."""
    if weights_of(cfg) is None:
        raise UserError("--reinit keeps the rest of some weights, and this run has none. Give --weights.")
    of_the_backbone = [part for part in parts if part not in ("neck", "head")]
    if of_the_backbone and not has_our_backbone(cfg):
        raise UserError(f"--reinit {of_the_backbone[0]} needs a backbone from `mmmeta list backbones`.")
    first_stage = 0 if "stem" in parts else 1
    if of_the_backbone and (starts_frozen or cfg.model.backbone.get("frozen_stages", -1) >= first_stage):
        raise UserError(
            f"this recipe freezes the backbone, so the new {of_the_backbone[0]} would not learn. Train a "
            "CONFIG that has no frozen_stages, without --recipe best."
        )
    if cfg.get("load_from"):
        cfg.reinit = list(parts)
    elif of_the_backbone:
        for entry in walk(cfg.model.backbone.init_cfg):
            if entry.get("checkpoint"):
                entry["reinit"] = of_the_backbone


def _is_whole_model(weights: str) -> bool:
    return any(
        key.startswith("backbone.net.") for key in tensors_in(read_checkpoint(locate(weights)), weights)
    )


def drop_backbone_weights(cfg: Config) -> None:
    if cfg.model.get("backbone", {}).get("init_cfg"):
        cfg.model.backbone.init_cfg = None
    if cfg.model.get("pretrained"):
        cfg.model.pretrained = None


def fetch_weights(cfg: Config) -> dict[str, Any]:
    """Download the initial weights or fail now, and return what a whole model's file says of itself."""
    source = cfg.get("load_from")
    if source:
        drop_backbone_weights(cfg)  # MMEngine would fetch them, then overwrite them
        cfg.load_from = str(locate(source))
        return read_meta(Path(cfg.load_from))
    if has_our_backbone(cfg):
        for entry in walk(cfg.model.backbone.get("init_cfg")):
            if entry.get("checkpoint"):
                locate(str(entry["checkpoint"]))
    return {}


def weights_of(cfg: Config) -> str | None:
    """Return the source of the whole model's initial weights, or else of the backbone's."""
    entries = walk((cfg.model.get("backbone") or {}).get("init_cfg"))
    return cfg.get("load_from") or next(
        (entry["checkpoint"] for entry in entries if entry.get("checkpoint")), None
    )


def weights_file(cfg: Config) -> Path | None:
    """Return that source, if it is a file on this machine."""
    path = Path(weights_of(cfg) or "").expanduser()
    return path if path.is_file() else None


def start_in_words(cfg: Config) -> str:
    """Say what a run began with. Resuming replaces its weights, and so keeps this as `started_from`."""
    if cfg.get("resume") and cfg.get("started_from"):
        return cfg.started_from
    entries = walk((cfg.model.get("backbone") or {}).get("init_cfg"))
    afresh = cfg.get("reinit") or [part for entry in entries for part in entry.get("reinit", ())]
    return f"{weights_of(cfg)}{afresh_in_words(afresh)}"
