"""From a start and its data to the config that is saved: the plan, the flags, and last --cfg-options."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

from mmengine.config import Config

from mmmeta.auto import best, quick
from mmmeta.auto.control import controller
from mmmeta.auto.control.trial import Timing, fill_the_time
from mmmeta.config import batch, flag_effects, max_detections, tta
from mmmeta.config.batch_choice import set_batch
from mmmeta.config.checks.idle_keys import own_rules
from mmmeta.config.data.data_fit import filter_note, fit_to_data, size_notes
from mmmeta.config.data.data_reading import fingerprint
from mmmeta.config.files import stored
from mmmeta.config.files.reading import add_hook, drop_planning, read_config
from mmmeta.config.files.trained import flips_in
from mmmeta.config.initial_weights import drop_backbone_weights, fetch_weights, set_reinit, start_in_words
from mmmeta.config.optimizer import use_our_layer_decay
from mmmeta.config.options import merge_options
from mmmeta.datasets.info import DatasetInfo
from mmmeta.engine.checkpoints.resume import prepare_resume
from mmmeta.engine.hooks.safe_saving import use_safe_checkpoints
from mmmeta.engine.loops import use_our_loop
from mmmeta.pipeline.start import Start
from mmmeta.utils.log import note


@dataclass(frozen=True)
class Recipe:
    cfg: Config
    own_rules: list[str]  # the optimiser's `custom_keys` that the user wrote
    timing: Timing | None  # with --minutes


def write_recipe(start: Start, dataset: DatasetInfo, began: float) -> Recipe:
    planned = with_plan(start, dataset)
    finish = partial(_finished, planned, start, dataset)
    timing = fill_the_time(finish, start.flags, began) if start.flags.minutes else None
    cfg = finish(timing)
    for line in (
        *dataset.source_lines(),
        *dataset.all_notes(),
        *filter_note(cfg, dataset),
        *size_notes(cfg, dataset),
    ):
        note(line)
    rules = [] if start.flags.recipe == "quick" else own_rules(cfg)
    return Recipe(_stamped(cfg, start, dataset), rules, timing)


def with_plan(start: Start, dataset: DatasetInfo) -> Config:
    """Return the config with its model, input size and batch, as the recipe chooses them."""
    cfg = deepcopy(start.cfg)
    if start.flags.recipe == "best":
        best.set_best(cfg, dataset, start.flags)
    elif start.flags.recipe == "quick":
        quick.set_quick(cfg, dataset, start.flags)
    else:
        flag_effects.set_size(cfg, start.flags)
        set_batch(cfg, start.flags, dataset, start.saved_settings, start.has_new_optimizer)
    drop_planning(cfg)
    return cfg


def with_flags(planned: Config, start: Start, dataset: DatasetInfo, timing: Timing | None = None) -> Config:
    """Return the config after the flags that every recipe takes alike, and then --cfg-options."""
    cfg = deepcopy(planned)
    flags = replace(start.flags, iters=timing.iters) if timing else start.flags
    with controller.course_set_aside(cfg, is_kept=bool(start.checkpoint) or not flags.has_length):
        controller.set_length(cfg, flags, dataset, timing.validations if timing else None)
        if timing and timing.sampled_images:
            add_hook(cfg, "SampleScores", images=timing.sampled_images)
        flag_effects.set_loop_settings(cfg, flags)
        flag_effects.set_hooks_and_limits(cfg, flags, "train")
        learning_rate = batch.learning_rate_of(cfg)
        merge_options(cfg, flags.cfg_options, start.last_options)
    batch.follow_new_learning_rate(cfg, flags, learning_rate)
    flag_effects.make_runnable(cfg)
    return cfg


def _finished(planned: Config, start: Start, dataset: DatasetInfo, timing: Timing | None) -> Config:
    """Return a config that can run. With --minutes, one with no `timing` yet serves for the trial."""
    cfg = with_flags(planned, start, dataset, timing)
    _set_weights(cfg, start)
    if (
        not flag_effects.sets_max_detections(start.flags)
        and max_detections.scored_max_detections(cfg) is None
    ):
        if start.checkpoint:
            max_detections.keep_max_detections(cfg, start.trained)
        else:
            max_detections.follow_crowding(cfg, dataset)
    fit_to_data(cfg, dataset)
    tta.add_default_tta(cfg, "horizontal" in flips_in(cfg.train_dataloader))
    use_our_layer_decay(cfg)
    use_our_loop(cfg)
    use_safe_checkpoints(cfg)
    controller.use_controller(cfg, is_timed=timing is not None)
    stored.import_mmmeta_first(cfg)
    stored.name_loaders_plainly(cfg)
    return cfg


def _set_weights(cfg: Config, start: Start) -> None:
    cfg.resume = start.checkpoint is not None
    if start.checkpoint:
        if stored.is_saved_run(start.folder):
            cfg.started_from = start_in_words(read_config(start.folder / stored.CONFIG))
        cfg.load_from = str(start.checkpoint)
        drop_backbone_weights(cfg)
        return
    cfg.load_from = cfg.get("load_from")
    if start.flags.reinit:
        set_reinit(cfg, start.flags.reinit, controller.starts_frozen(cfg))
    fetch_weights(cfg)


def _stamped(finished: Config, start: Start, dataset: DatasetInfo) -> Config:
    """Return the config with what mmmeta needs to know of the run later."""
    cfg = deepcopy(finished)
    is_best = "best" in (start.flags.recipe, (cfg.get("mmmeta") or {}).get("recipe"))
    cfg.mmmeta = {"format": stored.FORMAT, "data": fingerprint(dataset)}
    if is_best:
        cfg.mmmeta.recipe = "best"
    if not start.checkpoint or "mmmeta.rules" in start.saved_settings:
        cfg.mmmeta.rules = stored.RULES
    if start.checkpoint:
        prepare_resume(cfg, start.meta)
    elif start.source:
        cfg.mmmeta.source = start.source._asdict()
    return cfg
