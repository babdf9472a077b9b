"""Resuming, with the same settings or with others."""

import warnings
from collections.abc import Mapping
from typing import Any

from mmengine.config import Config
from mmengine.dist import get_world_size
from mmengine.runner import Runner

from mmmeta.utils.errors import UserError, first_few
from mmmeta.utils.log import note
from mmmeta.utils.nodes import value_at
from mmmeta.weights.saved_config import saved_setting

_SETTINGS = ("begin", "end", "by_epoch", "base_values", "milestones")
_DECISIVE = (
    "mmmeta",
    "optim_wrapper",
    "train_cfg",
    "param_scheduler",
    "auto_scale_lr",
    "train_dataloader",
    "model",
)
_NO_EFFECT = (
    "init_cfg",
    "pretrained",
    "num_workers",
    "persistent_workers",
    "pin_memory",
    "data_root",
    "layer_scale",
    "trained_on",
    "held_out",
    "as_shown",
    "origin",
    "has_stacked_labels",
    "source",
    "sources",
)
_CHANGED = "settings that changed on resuming"
# The machine's choice, which format 1 may hold, and which of our loops runs the schedule.
_NOT_COMPARED = ("optim_wrapper.optimizer.fused", "train_cfg.type")


def follow_new_schedule(runner: Runner, checkpoint: dict[str, Any]) -> None:
    """Keep the new schedule. MMEngine would restore the old, and train a longer run at a rate of 0."""
    schedulers = runner.param_schedulers
    groups = checkpoint["optimizer"].get("param_groups", [])
    for old, new in zip(groups, getattr(runner.optim_wrapper, "param_groups", []), strict=False):
        old.update({key: new[key] for key in ("weight_decay", "eps", "fused", "foreach") if key in new})
    if not isinstance(schedulers, list):
        return
    saved = checkpoint["param_schedulers"]
    current = [scheduler.state_dict() for scheduler in schedulers]
    if _settings(saved) == _settings(current):
        return
    iters = checkpoint["meta"]["iter"]
    position = getattr(runner.train_loop, "position", int)(iters)  # a loop of the user's own has none
    _replay(schedulers, position, checkpoint["meta"]["epoch"])
    del checkpoint["param_schedulers"]
    optimizer = checkpoint["optimizer"]
    replayed = runner.optim_wrapper.state_dict()
    optimizer.update(
        {key: replayed[key] for key in ("param_groups", "base_param_settings") if key in replayed}
    )
    note(f"The schedule differs from the saved one; following the new one from iteration {iters}.")


def _replay(schedulers: list[Any], iters: int, epochs: int) -> None:
    """Bring new schedulers to this point of a run. Each step builds on the last, so none can be skipped."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about stepping without the optimiser
        for step in range(max(iters, epochs)):
            for scheduler in schedulers:
                if step < (epochs if scheduler.by_epoch else iters):
                    scheduler.step()


def _settings(states: list[dict[str, Any]]) -> list[list[Any]]:
    return [[state.get(key) for key in _SETTINGS] for state in states]


def settings_of(cfg: Config) -> dict[str, str]:
    """Return what decides a run's result, as text that is only ever compared."""
    flat = {} if value_at(cfg, "train_cfg.devices") else {"processes": str(get_world_size())}

    def add(key: str, value: Any) -> None:
        if isinstance(value, dict) or (
            isinstance(value, list | tuple) and any(isinstance(v, dict) for v in value)
        ):
            for name, child in value.items() if isinstance(value, dict) else enumerate(value):
                if name not in _NO_EFFECT:
                    add(f"{key}.{name}", child)
        else:
            flat[key] = repr(list(value) if isinstance(value, tuple) else value)

    for key in _DECISIVE:
        add(key, getattr(cfg, "recipe", cfg).get(key))
    return flat


def prepare_resume(cfg: Config, meta: Mapping[str, Any]) -> None:
    """Give the config the saved seed, since the sampler is built before MMEngine reads the checkpoint."""
    if not {"iter", "epoch"} <= meta.keys():
        raise UserError(
            f"{cfg.load_from} holds weights alone, not a run to resume. Start from it with --weights."
        )
    saved = meta.get("mmmeta", {}).get("settings") or {}
    now = settings_of(cfg)
    changes = []
    for key in {**saved, **now}:
        if not saved or key in _NOT_COMPARED or key.endswith(_NO_EFFECT) or saved.get(key) == now.get(key):
            continue
        if key == "mmmeta.data":
            changes.append("the images or labels")
        else:
            changes.append(f"{key} {saved.get(key, 'unset')} -> {now.get(key, 'unset')}")
    seed = meta.get("seed")
    if seed is not None:
        asked = (cfg.get("randomness") or {}).get("seed")
        if asked not in (None, seed):
            changes.append(f"seed {asked}, which gives way to the saved {seed}")
        cfg.merge_from_dict({"randomness.seed": seed})
    source = (saved_setting(meta, "mmmeta") or {}).get("source")
    if source:
        if changes and _CHANGED not in source["changes"]:
            source["changes"].append(_CHANGED)
        cfg.mmmeta.source = source
    if changes:
        note(f"The settings differ from the saved ones: {first_few(changes, 6)}.")
