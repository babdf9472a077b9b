"""The steps that `test`, `predict` and `export` share, from a RUN to the config of its trained model."""

from dataclasses import replace
from pathlib import Path

from mmengine.config import Config

from mmmeta.config import flag_effects, tiling
from mmmeta.config.data.data_flags import set_data, set_split
from mmmeta.config.files import stored
from mmmeta.config.files.trained import Trained, flips_in
from mmmeta.config.initial_weights import fetch_weights
from mmmeta.config.max_detections import keep_max_detections
from mmmeta.config.opening import open_run
from mmmeta.config.options import merge_options
from mmmeta.flags import Flags
from mmmeta.results import SCORE_THRESHOLD
from mmmeta.tasks import task_of


def open_for_evaluation(run: str, checkpoint: str | None, flags: Flags) -> Config:
    """Return the config with the flags applied, and with the checkpoint as its `load_from`."""
    cfg = open_run(run, checkpoint, flags)
    checkpoint = cfg.load_from
    cfg.launcher = "none"
    set_data(cfg, flags, "test")
    flag_effects.set_sources(cfg, flags)
    if flags.split is not None:
        set_split(cfg, flags.split, flags.data, flags.format)
    if flags.size is not None and not (flags.tile or tiling.tiling_of(cfg)):
        task_of(cfg).config.set_size(cfg, flags.size)
    flag_effects.set_hooks_and_limits(cfg, flags, "test")
    merge_options(cfg, flags.cfg_options)
    flag_effects.make_runnable(cfg)
    cfg.merge_from_dict({"load_from": checkpoint, "resume": False})
    return cfg


def fit_to_weights(cfg: Config, flags: Flags) -> Trained:
    """Fetch the weights, and give `cfg` their limit on detections and their tiles. Return what they say."""
    trained = Trained.from_meta(fetch_weights(cfg))
    if not flag_effects.sets_max_detections(flags):
        keep_max_detections(cfg, trained)
    tiling.set_test_tiles(cfg, flags.tile, flags.size, trained)
    if trained.info.flips is None and not trained.is_a_model_file:  # this config describes their training
        return replace(trained, info=replace(trained.info, flips=flips_in(cfg.get("train_dataloader"))))
    return trained


def best_threshold_of(cfg: Config, trained: Trained) -> float | None:
    """Return the score threshold that had the best F1 in the model's validation."""
    if trained.score_threshold is not None:
        return trained.score_threshold
    return stored.best_threshold(Path(cfg.load_from))


def usual_threshold(cfg: Config, trained: Trained) -> float:
    """Return the score threshold that `predict` uses unless it is given one."""
    best = best_threshold_of(cfg, trained)
    has_best_recipe = (cfg.get("mmmeta") or {}).get("recipe") == "best"
    return best if has_best_recipe and best is not None else SCORE_THRESHOLD
