"""A config's whole model as `train` runs it, beside `fused=False`, which is the frameworks' stock code."""

import time
from collections.abc import Iterator
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.optim import build_optim_wrapper
from mmengine.registry import MODELS, TRANSFORMS, DefaultScope
from mmengine.runner import Runner

from mmmeta.benchmark.candidates import set_threshold, threshold_for_candidates
from mmmeta.benchmark.comparison import OURS, PLAIN, Comparison, Settings, compare
from mmmeta.benchmark.counts import Counted, CountRow, outside_the_backbone
from mmmeta.benchmark.engines import exported_whole, in_engines
from mmmeta.benchmark.generated import generated_batch
from mmmeta.benchmark.measure import Work, now
from mmmeta.config import flag_effects
from mmmeta.config.data.data_fit import fit_to_data
from mmmeta.config.data.data_flags import set_data
from mmmeta.config.data.data_reading import read_data
from mmmeta.config.files.reading import drop_planning, find_config, has_our_backbone, read_config
from mmmeta.config.files.trained import Trained
from mmmeta.config.options import merge_options
from mmmeta.engine.machine.compiling import compile_backbone
from mmmeta.engine.machine.fast_types import with_fast_types
from mmmeta.engine.machine.fitting import fit_to_machine
from mmmeta.engine.machine.mixed_precision import mixed_precision
from mmmeta.engine.machine.workers import batches_ahead
from mmmeta.engine.optim.quick_steps import speed_up_steps
from mmmeta.engine.runner import speed_up_layers
from mmmeta.flags import Flags
from mmmeta.models.accelerated.lean_outputs import lean_outputs
from mmmeta.models.backbones.variants import BACKBONES
from mmmeta.tasks import task_of
from mmmeta.utils.errors import UserError, suggestion
from mmmeta.utils.log import note
from mmmeta.utils.nodes import loaders, type_of, walk
from mmmeta.utils.shipped import shipped_configs

_CLASSIFIED_ON_A_CPU = 8  # images; the recipes' 128 would take a quarter of an hour


class Contestant:
    """Calling it takes one step."""

    def __init__(self, cfg: Config, fused: bool, settings: Settings) -> None:
        self.cfg = _variant(cfg, fused, settings)
        self.settings = settings
        self.fused = fused
        model_config = with_fast_types(self.cfg.model) if fused else self.cfg.model
        torch.manual_seed(0)
        self.model = revert_sync_batchnorm(MODELS.build(model_config))
        self.model.init_weights()
        if fused:
            speed_up_layers(self.model)
        if fused and settings.compile:
            compile_backbone(self.model.backbone)
        self.model.to(settings.device)
        self.optimiser = build_optim_wrapper(self.model, self.cfg.optim_wrapper)
        if fused:
            speed_up_steps(self.optimiser)
        self.waited = 0.0

    def prepare(self, training: bool, size: int | None, real_data: bool) -> None:
        self.model.train(training)
        self.loader = self.cfg.train_dataloader if training else self.cfg.val_dataloader
        if real_data:
            self.batches = chain.from_iterable(repeat(Runner.build_dataloader(self.loader, seed=0)))
        else:  # a preprocessor changes its own copy
            self.batches = chain(repeat(generated_batch(self.cfg, size, self.loader.batch_size)))

    def __call__(self) -> Any:
        model = self.model
        settings = self.settings
        start = time.perf_counter()
        batch = next(self.batches)
        self.waited += time.perf_counter() - start
        mixed = settings.amp and not (model.training and hasattr(self.optimiser, "loss_scaler"))
        precision = mixed_precision(model, settings.dtype, settings.on_gpu) if mixed else nullcontext()
        with torch.set_grad_enabled(model.training), precision:
            if model.training:
                return model.train_step(batch, self.optimiser)
            with lean_outputs(model) if self.fused else nullcontext():
                return model.test_step(batch)

    def throughput(self) -> dict[str, Any]:
        """Time steps in a row. Between turns, workers load ahead unseen, so a GPU first uses that up."""
        ahead = batches_ahead(self.loader) if self.settings.on_gpu else 0
        steps = max(2 * ahead, 20) if self.settings.on_gpu else 2
        for _ in range(ahead):
            self()
        self.waited = 0.0
        start = now(self.settings.device)
        for _ in range(steps):
            self()
        seconds = now(self.settings.device) - start
        return {
            "images_a_second": steps * self.loader.batch_size / seconds,
            "loader_share": self.waited / seconds,
        }


def speed(
    cfg: Config, size: int | None, batch_size: int | None, real_data: bool, settings: Settings
) -> Iterator[Comparison]:
    """Compare inference and training. With `real_data`, each step includes waiting for the loader."""
    _fit(cfg, batch_size, real_data, settings)
    with DefaultScope.overwrite_default_scope(cfg.get("default_scope")):
        works = {PLAIN: Contestant(cfg, False, settings), OURS: Contestant(cfg, True, settings)}
        parameters = sum(parameter.numel() for parameter in works[OURS].model.parameters())
        for training in (False, True):
            for work in works.values():
                work.prepare(training, size, real_data)
            title = f"{'training step' if training else 'inference'}, batch {works[OURS].loader.batch_size}"
            threshold = None if training else threshold_for_candidates(works[PLAIN].model, works[PLAIN])
            for work in works.values() if threshold is not None else ():
                set_threshold(work.model, threshold or 0.0)
                work.prepare(training, size, real_data)  # so that both are at the same batch
            has_engines = not (training or real_data or settings.on_gpu or settings.amp)
            deployed = _deployed(works[PLAIN]) if has_engines else {}
            comparison = compare(title, works, parameters, {}, settings, deployed)
            rows = [
                replace(row, **works[row.name].throughput()) if row.name in works else row
                for row in comparison.rows
            ]
            yield replace(comparison, rows=rows)


def _deployed(stock: Contestant) -> dict[str, Work]:
    """Return the stock model's work on its generated image in other engines, if it can be exported."""
    images = next(stock.batches)["inputs"]
    if len(images) > 1:
        return {}
    image = images[0].flip(0)[None].float()
    try:
        runs = in_engines({PLAIN: stock.model}, partial(exported_whole, image))
    except UserError as error:
        note(f"Left out the other engines: {error}")
        return {}
    return {name: partial(run, image.numpy()) for name, run in runs.items()}


def counts(
    cfg: Config, size: int | None, batch_size: int | None, real_data: bool, settings: Settings
) -> Iterator[Counted]:
    _fit(cfg, batch_size, real_data, settings)
    rows = []
    with DefaultScope.overwrite_default_scope(cfg.get("default_scope")):
        for name in (PLAIN, OURS):
            work = Contestant(cfg, name == OURS, settings)
            work.prepare(True, size, real_data)
            rows.append(CountRow.of(name, outside_the_backbone(work.model, next(work.batches))))
    yield Counted(f"a training step outside the backbone, batch {cfg.train_dataloader.batch_size}", rows)


def open_model(name: str, flags: Flags) -> Config:
    if get_device() not in ("cpu", "cuda"):
        raise UserError(f"benchmark measures a config on a CPU or an NVIDIA GPU, not on {get_device()}.")
    if name.isidentifier() and name not in shipped_configs():
        nearest = suggestion(name, [*BACKBONES, *shipped_configs()])
        raise UserError(f"{name} is neither a backbone nor a config.{nearest} See `mmmeta list`.")
    cfg = read_config(find_config(name))
    cfg.launcher = "none"
    set_data(cfg, flags, "train")
    flag_effects.set_sources(cfg, flags)
    flag_effects.set_size(cfg, flags)
    cfg.train_dataloader.batch_size = flags.batch_size or cfg.train_dataloader.batch_size
    flag_effects.set_hooks_and_limits(cfg, flags, "train")
    merge_options(cfg, flags.cfg_options)
    flag_effects.make_runnable(cfg)
    drop_planning(cfg)
    return cfg


def _fit(cfg: Config, batch_size: int | None, real_data: bool, settings: Settings) -> None:
    if not has_our_backbone(cfg):
        raise UserError("this config has none of mmmeta's backbones, so there is nothing to compare.")
    if real_data:
        fit_to_data(cfg, read_data(cfg, ("train", "val"), Flags(), Trained()))
    if task_of(cfg).config.fill is None:  # other tasks are evaluated one image at a time
        for loader in loaders(cfg).values():
            loader.batch_size = batch_size or (loader.batch_size if settings.on_gpu else _CLASSIFIED_ON_A_CPU)


def _variant(cfg: Config, fused: bool, settings: Settings) -> Config:
    variant = deepcopy(cfg)
    variant.model.backbone.update(fused=fused, init_cfg=None)
    if variant.get("data_preprocessor"):
        variant.model.setdefault("data_preprocessor", variant.data_preprocessor)
    fit_to_machine(
        variant, pinned=() if fused else [f"{split}_dataloader.num_workers" for split in loaders(cfg)]
    )
    if settings.amp and settings.on_gpu and (not fused or settings.dtype == torch.float16):
        variant.optim_wrapper.type = "AmpOptimWrapper"  # the frameworks' own --amp
    if not fused:
        for split, loader in loaders(variant).items():
            loader.pin_memory = cfg[f"{split}_dataloader"].get("pin_memory", False)
            for step in walk(loader):
                if cfg.get("default_scope") == "mmdet" and type_of(step) in (
                    "LoadAnnotations",
                    "PackDetInputs",
                ):
                    step.type = TRANSFORMS.get(
                        f"mmdet.{type_of(step)}"
                    )  # by name, our data set would replace it
    return variant
