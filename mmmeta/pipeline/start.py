"""Where a run starts from: its config, its weights, its data and its work directory."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmmeta.config import flag_effects, options, published
from mmmeta.config.data.data_flags import set_data
from mmmeta.config.data.data_reading import fingerprint, read_data
from mmmeta.config.files import origin, stored
from mmmeta.config.files.reading import files_of, is_planned, read_config
from mmmeta.config.files.trained import Trained
from mmmeta.config.initial_weights import weights_file
from mmmeta.config.opening import open_config, open_training
from mmmeta.datasets.info import DatasetInfo, ids_for
from mmmeta.engine import work_dir
from mmmeta.engine.machine import launchers
from mmmeta.flags import Flags
from mmmeta.tasks import task_named, task_of
from mmmeta.utils.errors import UserError
from mmmeta.utils.log import note
from mmmeta.utils.nodes import value_at
from mmmeta.utils.saving import Folder

# These flags went into a saved config's plan.
_ALREADY_PLANNED: dict[str, Any] = {
    **dict.fromkeys(("recipe", "backbone", "weights", "size", "tile", "batch_size", "accumulate")),
    "augment": (),
}


@dataclass(frozen=True)
class Start:
    cfg: Config  # as written, but pointed at its data, backbone and weights
    flags: Flags  # as far as they still apply
    last_options: list[str]  # the keys of --cfg-options that come after all flags
    source: published.Source | None  # the published recipe behind it
    is_searched: bool  # the splits were looked for under --data, and are not the config's own files
    has_new_optimizer: bool  # --backbone put AdamW in place of a published SGD
    folder: Path
    checkpoint: Path | None  # to resume
    meta: Mapping[str, Any]  # of that checkpoint
    trained: Trained  # what that checkpoint, or else the initial weights, say of their training

    @property
    def is_the_next_round(self) -> bool:
        """Say whether it is a new run from the whole model of an earlier one."""
        return self.trained.is_a_run and not self.checkpoint and bool(self.cfg.get("load_from"))

    @property
    def saved_settings(self) -> Mapping[str, str]:
        return self.meta.get("mmmeta", {}).get("settings") or {}


def find_start(config: str | None, flags: Flags) -> Start:
    cfg = open_training(config, flags)
    flags = _completed(flags, cfg)
    folder = Path(flags.cfg_options.get("work_dir") or flags.work_dir or cfg.work_dir).expanduser()
    checkpoint = _checkpoint_to_resume(
        folder, flags.resume or flags.cfg_options.get("resume", cfg.get("resume"))
    )
    if checkpoint:
        cfg, flags = _continued(cfg, flags, folder)
    if flags.task and task_of(cfg) is not task_named(flags.task):
        raise UserError(
            f"--task {flags.task} does not fit {config or folder}, which is for {task_of(cfg).title}. "
            "That flag is for a new run with no CONFIG."
        )
    launchers.start(cfg, flags)
    source = published.source_of(cfg, flags)

    is_searched = set_data(cfg, flags, "resume" if checkpoint else "train")
    written_optimizer = value_at(cfg, origin.OPTIMIZER)
    flag_effects.set_sources(cfg, flags)
    has_new_optimizer = value_at(cfg, origin.OPTIMIZER) != written_optimizer
    first_options = options.first_options(flags.cfg_options, flags.is_planned)
    options.merge_options(cfg, flags.cfg_options, first_options)
    last_options = [key for key in flags.cfg_options if key not in first_options]

    weights = checkpoint or weights_file(cfg)
    meta = stored.read_meta(weights) if weights else {}
    trained = Trained.from_meta(meta)
    resumed = meta if checkpoint else {}
    if trained.is_a_run and flags.is_planned and not checkpoint:
        flags = _with_size_of(trained, flags, cfg)
    return Start(
        cfg, flags, last_options, source, is_searched, has_new_optimizer, folder, checkpoint, resumed, trained
    )


def _completed(flags: Flags, cfg: Config) -> Flags:
    """Return the flags with those that they imply, or refuse them."""
    if is_planned(cfg):
        flags = replace(flags, recipe=flags.recipe or "best")
    if flags.augment and flags.recipe != "best":
        raise UserError("--augment belongs to --recipe best. Other recipes keep their config's pipeline.")
    if flags.auto_scale_lr and flags.is_planned:
        raise UserError(f"--recipe {flags.recipe} chooses its own learning rate. Leave --auto-scale-lr out.")
    if flags.tile:
        task_of(cfg).config.require_tiles()
    if flags.recipe == "quick":  # it keeps the config's loop, and so its way of splitting a batch
        flags = replace(flags, accumulate=flags.accumulate or cfg.train_cfg.get("accumulate"))
    if flags.lr is not None:
        flags = replace(flags, cfg_options={origin.LEARNING_RATE: flags.lr, **flags.cfg_options})
    return flags


def _with_size_of(trained: Trained, flags: Flags, cfg: Config) -> Flags:
    """Go on at the size or in the tiles of the run whose whole model this one starts from."""
    if flags.size or flags.tile or not cfg.get("load_from"):
        return flags
    if trained.tile:
        flags = replace(flags, tile=trained.tile, size=round(trained.tile * trained.scale))
    elif trained.bounds:
        flags = replace(flags, size=task_of(cfg).config.sized_side(trained.bounds))
    if flags.size:
        tiles = f" for tiles of {flags.tile}" if flags.tile else ""
        note(f"Size      {flags.size} pixels{tiles}, as in the earlier run. --size sets another")
    return flags


def _checkpoint_to_resume(folder: Path, resume: bool) -> Path | None:
    checkpoint = stored.last_checkpoint(folder) if resume else None
    if checkpoint is None and any(folder.glob("*.pth")):
        advice = "None of them can be resumed" if resume else "Continue it with --resume"
        raise UserError(f"{folder} already holds checkpoints. {advice}, or choose another --work-dir.")
    if resume and checkpoint is None:
        note(f"Nothing to resume in {folder}; starting afresh.")
    return checkpoint


def _continued(cfg: Config, flags: Flags, folder: Path) -> tuple[Config, Flags]:
    """Return the saved config, where the command would not give the same recipe again."""
    if not stored.is_saved_run(folder):
        return cfg, flags
    saved = open_config(folder / stored.CONFIG, flags, training=True)
    if not (flags.is_planned or flags.minutes or saved.mmmeta.get("rules") != stored.RULES):
        return cfg, flags
    note(f"Continuing with the settings and the length in {folder / stored.CONFIG}. --iters sets another.")
    return saved, replace(flags, minutes=None, **(_ALREADY_PLANNED if flags.is_planned else {}))


def read_dataset(start: Start) -> DatasetInfo:
    trained = start.trained
    is_new = not start.checkpoint
    info = read_data(start.cfg, ("train", "val"), start.flags, trained, is_new, start.is_searched)
    has_moved = start.checkpoint and info.summaries and trained.seen and trained.info.root != info.root
    if has_moved and not any(path in trained.seen for path in info.training_files()):
        raise UserError(
            f"{start.folder} holds a run on {trained.info.root}, and {info.root} has none of its images. "
            "Choose another --work-dir. To go on from that model, add --weights."
        )
    if not (start.checkpoint or start.is_the_next_round):
        return info
    if info.category_ids:
        of_each = [dict(zip(item.classes, item.category_ids, strict=False)) for item in (trained.info, info)]
        info = replace(info, category_ids=ids_for(info.classes, *of_each))
    return replace(info, flips=trained.info.flips)


def require_same_data(run: Path) -> None:
    """Refuse a stored run whose images or labels have changed since it was trained."""
    checkpoint = stored.last_checkpoint(run)
    if checkpoint is None or not stored.is_saved_run(run):
        return
    cfg = read_config(run / stored.CONFIG)
    if "data" not in cfg.mmmeta:
        return
    trained = Trained.from_meta(stored.read_meta(checkpoint))
    info = read_data(cfg, ("train", "val"), Flags(), trained)
    if fingerprint(info) != cfg.mmmeta.data:
        raise UserError(
            f"the images or labels in {info.root} have changed since {run} was trained, so new scores would "
            "not compare with its own. Choose another --work-dir."
        )


def claim_work_dir(start: Start, dataset: DatasetInfo) -> Folder:
    """Refuse to start if anything in the work directory is in the way."""
    inputs = work_dir.inputs_at_risk(dataset)
    if not stored.is_saved_run(start.folder):
        inputs += files_of(start.cfg)
    out = work_dir.opened(start.folder, inputs, start.flags.overwrite)
    work_dir.claim_for_training(out, start.checkpoint, start.meta, with_preview=start.flags.recipe == "best")
    return out


@contextmanager
def locked(start: Start) -> Iterator[None]:
    with work_dir.locked(start.folder):
        if stored.last_checkpoint(start.folder) != start.checkpoint:
            raise UserError(f"another run has just written to {start.folder}. Choose another --work-dir.")
        yield
