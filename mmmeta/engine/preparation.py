"""All that happens to an opened config before a Runner is built: its recipe, its data and its folder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmmeta.auto.recipe import set_recipe
from mmmeta.config import idle_keys, max_detections, published, stored, tiling, tta
from mmmeta.config.data_fit import describe_data, fingerprint, fit_to_data
from mmmeta.config.data_paths import require_data, unused_images_note
from mmmeta.config.flags import set_evaluation, set_sources, sets_max_detections, with_source_options
from mmmeta.config.format_only import is_format_only, set_format_only
from mmmeta.config.held_out import History
from mmmeta.config.initial_weights import (
    drop_backbone_weights,
    fetch_weights,
    set_reinit,
    start_in_words,
    weights_file,
)
from mmmeta.config.reading import files_of, read_config
from mmmeta.datasets import identity
from mmmeta.datasets.description import Description
from mmmeta.datasets.object_sizes import shrinking_note
from mmmeta.engine import work_dir
from mmmeta.engine.hooks.checkpoints import use_safe_checkpoints
from mmmeta.engine.loops import use_our_loop
from mmmeta.engine.resume import prepare_resume
from mmmeta.engine.whole_weights import trained_on
from mmmeta.errors import UserError
from mmmeta.flags import Flags
from mmmeta.log import note
from mmmeta.nodes import datasets
from mmmeta.saving import Folder
from mmmeta.tasks import task_of
from mmmeta.tasks.resizing import longer_side


@dataclass(frozen=True)
class PreparedRun:
    out: Folder  # the work directory
    resumed_checkpoint: Path | None
    data_facts: dict[str, Any]  # what each checkpoint must say of the data
    caveats: list[str]  # on its validation score
    own_rules: list[str]  # for the optimiser


def prepare_training(cfg: Config, flags: Flags) -> PreparedRun:
    """Make `cfg` the recipe that is saved, and claim the work directory."""
    source = published.source_of(cfg, flags)
    set_sources(cfg, flags)
    sources = with_source_options(cfg, flags)
    folder = Path(sources.work_dir)
    checkpoint = _checkpoint_to_resume(folder, flags.resume or sources.get("resume", False))
    meta = stored.read_meta(checkpoint) if checkpoint else {}
    trained = trained_on(meta)
    saved_settings = meta.get("mmmeta", {}).get("settings") or {}
    is_best = "best" in (flags.recipe, (cfg.get("mmmeta") or {}).get("recipe"))

    history = _history(sources, folder, checkpoint, meta)

    @cache
    def describe() -> Description:
        return describe_data(sources, ("train", "val"), flags.classes, trained, flags.range, history)

    if flags.minutes and "train_cfg.max_iters" in saved_settings:
        flags = replace(flags, iters=int(saved_settings["train_cfg.max_iters"]), minutes=None)
        note(f"The run keeps its length of {flags.iters:,} iterations. --iters sets another.")
    set_recipe(cfg, flags, describe, saved_settings)
    require_data(cfg, ("train", "val"))
    cfg.resume = checkpoint is not None
    if checkpoint:
        if stored.is_saved_run(folder):
            cfg.started_from = start_in_words(read_config(folder / stored.CONFIG))
        cfg.load_from = str(checkpoint)
        drop_backbone_weights(cfg)
    else:
        cfg.load_from = cfg.get("load_from")
        if flags.reinit:
            set_reinit(cfg, flags.reinit)
        fetch_weights(cfg)

    description = describe()
    if not sets_max_detections(flags) and max_detections.scored_max_detections(cfg) is None:
        if checkpoint:
            max_detections.keep_max_detections(cfg, trained)
        else:
            max_detections.follow_crowding(cfg, description)
    if flags.data and description.summaries:
        description.notes += unused_images_note(sources, flags.data)
    _fit_and_explain(cfg, description)
    tta.add_default_tta(cfg)
    use_our_loop(cfg)
    use_safe_checkpoints(cfg)
    stored.import_mmmeta_first(cfg)
    stored.name_loaders_plainly(cfg)
    own_rules = idle_keys.own_rules(cfg) if flags.recipe != "quick" else []
    cfg.mmmeta = {"format": stored.FORMAT, "data": fingerprint(description)}
    if not checkpoint or "mmmeta.rules" in saved_settings:
        cfg.mmmeta.rules = stored.RULES
    if source and not checkpoint:
        cfg.mmmeta.source = source._asdict()
    if is_best:
        cfg.mmmeta.recipe = "best"
    if checkpoint:
        prepare_resume(cfg, meta)

    inputs = _inputs_at_risk(description)
    if not stored.is_saved_run(folder):
        inputs += files_of(cfg)
    out = work_dir.opened(folder, inputs, flags.overwrite)
    work_dir.claim_for_training(out, checkpoint, meta, with_preview=flags.recipe == "best")
    return PreparedRun(
        out, checkpoint, _data_facts(cfg, description, history), description.caveats, own_rules
    )


def prepare_evaluation(cfg: Config, flags: Flags) -> tuple[Folder, Description]:
    """Fit `cfg` to the flags and the data. Return the claimed folder, and the data's description."""
    set_evaluation(cfg, flags)
    meta = fetch_weights(cfg)
    trained = trained_on(meta)
    if not sets_max_detections(flags):
        max_detections.keep_max_detections(cfg, trained)
    tiling.set_test_tiles(cfg, flags.tile, flags.size, trained)
    description = describe_data(
        cfg, ("test",), flags.classes, trained, flags.range, History.of(meta, task_of(cfg))
    )
    _fit_and_explain(cfg, description)
    if flags.format_only:
        set_format_only(cfg)
    if flags.tta:
        tta.set_tta(cfg)
    out = work_dir.opened(Path(cfg.work_dir), _inputs_at_risk(description), flags.overwrite)
    if is_format_only(cfg):
        return out, description
    if description.summaries and not any(summary.counts for summary in description.summaries):
        labels = description.summaries[0].split.labels
        raise UserError(
            f"{labels} has no labels in this split, so there is nothing to score. To write the predictions "
            "alone, add --format-only --out PATH."
        )
    work_dir.claim(out, stored.REPORT_FILES)
    return out, description


def _history(cfg: Config, folder: Path, resumed: Path | None, meta: Mapping[str, Any]) -> History:
    """Return the images that the weights have seen, also where only the backbone is taken from them."""
    if resumed is None:
        file = weights_file(cfg)
        meta = stored.read_meta(file) if file else {}
    part = None
    if resumed and stored.is_saved_run(folder):
        saved = read_config(folder / stored.CONFIG)
        part = datasets(saved.train_dataloader)[0].get("part")
    return History.of(meta, task_of(cfg), part)


def _checkpoint_to_resume(folder: Path, resume: bool) -> Path | None:
    checkpoint = stored.last_checkpoint(folder) if resume else None
    if checkpoint is None and any(folder.glob("*.pth")):
        advice = "None of them can be resumed" if resume else "Continue it with --resume"
        raise UserError(f"{folder} already holds checkpoints. {advice}, or choose another --work-dir.")
    if resume and checkpoint is None:
        note(f"Nothing to resume in {folder}; starting afresh.")
    return checkpoint


def _fit_and_explain(cfg: Config, description: Description) -> None:
    fit_to_data(cfg, description)
    lines = [line for line in description.all_notes() if line not in description.caveats]  # those come last
    size = longer_side(cfg)
    if description.summaries and size:
        lines += shrinking_note(description.summaries[0], size)
    lines += max_detections.max_detections_note(cfg)
    for line in lines:
        note(line)


def _inputs_at_risk(description: Description) -> list[Path]:
    """Return the data's files that have the name of one that a run writes."""
    files = (path for summary in description.summaries for path in (summary.split.labels, *summary.files))
    return [path for path in files if path.name in (*stored.REPORT_FILES, stored.PREVIEW)]


def _data_facts(cfg: Config, description: Description, history: History) -> dict[str, Any]:
    tiles = tiling.tiling_of(cfg)
    trained_files = description.training_files()
    if len(trained_files) > identity.MOST_REMEMBERED:
        trained_files = []
    facts = {
        "max_detections": max_detections.scored_max_detections(cfg),
        "scale": tiling.training_scale(cfg, description),
        "tile": tiles.tile if tiles else None,
        "trained_images": identity.packed(trained_files, history.trained),
    }
    return {name: value for name, value in facts.items() if value}
