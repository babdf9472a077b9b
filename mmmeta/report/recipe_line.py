"""Whether a run is the published recipe, and what differs if it is not."""

from collections.abc import Mapping
from typing import Any

from mmengine.runner import Runner
from torch import nn

from mmmeta.config import published
from mmmeta.config.batch import global_batch
from mmmeta.engine.runner import bare_model
from mmmeta.utils.nodes import type_of, value_at, walk


def recipe_line(runner: Runner) -> str | None:
    """Return the summary's line, or None for a run that has no published recipe behind it."""
    source = _source_of(runner)
    if source is None:
        return None
    name = "the paper's" if source.model else f"that of {source.name}"
    differences = _differences(runner, source)
    return f"Recipe    not {name}: {'; '.join(differences)}" if differences else f"Recipe    {name}"


def authors_scores(runner: Runner, scored: Mapping[str, Any]) -> dict[str, float]:
    """Return the published scores, if this run was their recipe on their data."""
    source = _source_of(runner)
    if source is None or source.model is None or not scored or _differences(runner, source):
        return {}
    return {} if published.why_not_the_whole_set(source.model, scored) else published.scores_of(source.model)


def _source_of(runner: Runner) -> published.Source | None:
    saved = value_at(runner.cfg, "mmmeta.source")
    return published.Source(**saved) if saved else None


def _differences(runner: Runner, source: published.Source) -> list[str]:
    batch = global_batch(runner.cfg)
    lines = [
        *source.changes,
        batch != source.batch and f"a batch of {batch}, not {source.batch}",
        _batch_norm_difference(runner, source),
        source.model
        and published.why_not_the_training_set(source.model, len(runner.train_dataloader.dataset)),
    ]
    return [line for line in lines if isinstance(line, str)]


def _batch_norm_difference(runner: Runner, source: published.Source) -> str | None:
    """Say how BatchNorm differs from the recipe's. Gradients add up over passes, but not its statistics."""
    modules = bare_model(runner).train().modules()  # a backbone may keep its norms frozen
    norms = [item for item in modules if isinstance(item, nn.modules.batchnorm._BatchNorm) and item.training]
    if not norms:
        return None
    is_synced = any(type_of(node).endswith("SyncBN") for node in walk(runner.cfg.recipe.model))
    theirs = source.batch if is_synced else source.device_batch
    passes = getattr(runner.train_loop, "passes", None)
    ours = runner.cfg.train_dataloader.batch_size // (passes.count if passes else 1)
    if any(isinstance(norm, nn.SyncBatchNorm) for norm in norms):
        ours *= runner.world_size
    return None if ours == theirs else f"BatchNorm sees {ours} images at once, not {theirs}"
