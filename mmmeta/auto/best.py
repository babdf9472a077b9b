"""--recipe best, the default with no config: a file of configs/auto, with a run's data and backbone."""

from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config, ConfigDict
from mmengine.registry import MODELS

from mmmeta.auto.plan import Plan
from mmmeta.auto.planning import let_blocks_start, read_with_plan
from mmmeta.auto.rules import StartingModel
from mmmeta.config import tiling
from mmmeta.config.data.data_paths import split_of
from mmmeta.config.files.reading import files_of, find_config, has_our_backbone, is_planned, read_config
from mmmeta.config.initial_weights import weights_of
from mmmeta.config.model_file import model_in
from mmmeta.config.swap import set_backbone
from mmmeta.config.timm_backbones import PREFIX, find_timm_model
from mmmeta.datasets.info import DatasetInfo
from mmmeta.flags import Flags
from mmmeta.models.backbones.arch import OPTIONS, STRIDES
from mmmeta.models.backbones.variants import BACKBONES, SMALL_ARCHS, find_arch, name_in
from mmmeta.tasks import task_of
from mmmeta.utils.errors import UserError
from mmmeta.utils.log import note
from mmmeta.utils.nodes import SPLITS, datasets, is_from_timm, type_of

_DEFAULT_BACKBONE = "poolformer_s12"

# All else, such as the metrics, the trackers and the work directory, stays as the opened config has it.
_FROM_THE_RECIPE = (
    "model",
    "optim_wrapper",
    "auto_scale_lr",
    "param_scheduler",
    "train_cfg",
    "val_cfg",
    "test_cfg",
    "default_hooks",
    "custom_hooks",
    "log_processor",
)


def _require_supported(cfg: Config) -> None:
    training_sets = datasets(cfg.train_dataloader)
    if len(training_sets) != 1 or not split_of(task_of(cfg), "train", training_sets[0]):
        raise UserError(
            "--recipe best needs one data set that mmmeta reads. Leave out CONFIG, and give --data."
        )
    if not (has_our_backbone(cfg) or is_from_timm(cfg.model.get("backbone"))):
        raise UserError(
            "--recipe best needs one of mmmeta's backbones, or one of timm's. Add --backbone NAME."
        )


def set_best(cfg: Config, info: DatasetInfo, flags: Flags) -> None:
    """Turn `cfg` into the recipe. It is a file of configs/auto, a copy of one, or any other config."""
    _require_supported(cfg)
    task = task_of(cfg)
    file = files_of(cfg)[-1] if is_planned(cfg) else find_config(f"mmmeta::{task.name}")
    whole_model, backbone = _model_to_start_from(cfg, flags)
    start = _describe_start(backbone, cfg, flags)
    recipe, plan = read_with_plan(file, cfg, info, start, flags)
    frozen_stages = recipe.model.backbone.get("frozen_stages", plan.frozen_stages)
    if whole_model:
        recipe.model = whole_model
        task.config.fit_trained_model(recipe.model, plan.crop, plan.num_classes, plan.class_weights)
        note(f"Chosen    the model of {cfg.load_from}, so that all its weights fit")
    else:
        _put_backbone(recipe, backbone, plan)
        if is_from_timm(backbone):  # its weights have a normalisation of their own
            preprocessor = cfg.model.get("data_preprocessor") or cfg.data_preprocessor
            recipe.model.data_preprocessor.update(mean=preprocessor.mean, std=preprocessor.std)
    _freeze(recipe.model.backbone, frozen_stages, plan)
    _take_loaders(cfg, recipe)
    cfg.pop("data_preprocessor", None)
    for key in _FROM_THE_RECIPE:
        cfg[key] = recipe[key]
    if plan.tile:
        tiling.set_training_tiles(cfg, plan.tile, plan.size)


def _model_to_start_from(cfg: Config, flags: Flags) -> tuple[ConfigDict | None, ConfigDict]:
    """Return the whole model that the weights are for, if they are for one, and the backbone."""
    backbone = ConfigDict(cfg.model.backbone)
    weights = weights_of(cfg)
    trained_model = model_in(Path(weights)) if weights else None
    if cfg.get("load_from") and not trained_model and is_planned(cfg) and task_of(cfg).config.has_plain_head:
        backbone.init_cfg = {"type": "Pretrained", "checkpoint": cfg.load_from}
        cfg.load_from = None
    if cfg.get("load_from"):
        model = ConfigDict(trained_model or _stated_model(cfg, flags))
        if trained_model and flags.backbone:
            _require_backbone(model.backbone, flags.backbone, cfg.load_from)
        return model, model.backbone
    if trained_model and not flags.backbone:
        backbone = ConfigDict({**trained_model["backbone"], "init_cfg": backbone.init_cfg})
    if not is_planned(cfg):  # these suit that config's own heads and long schedule
        backbone.pop("drop_path_rate", None)
        backbone.pop("output_stride", None)
    return None, backbone


def _require_backbone(backbone: ConfigDict, asked: str, weights: str) -> None:
    name = PREFIX + backbone.arch if is_from_timm(backbone) else name_in(backbone)
    if name != asked:
        raise UserError(
            f"{weights} is a whole model on {name or 'a backbone of its own'}, so --backbone {asked} cannot "
            "apply. Leave out that flag, or --weights."
        )


def _stated_model(cfg: Config, flags: Flags) -> Any:
    """Return the model that whole weights name. If none, it is the given config's, or the paper's."""
    if not is_planned(cfg):
        return cfg.model
    paper = read_config(find_config(f"mmmeta::{task_of(cfg).config.paper_config}"))
    if flags.backbone:
        set_backbone(paper, flags.backbone)
    return paper.model


def _describe_start(backbone: ConfigDict, cfg: Config, flags: Flags) -> StartingModel:
    pretrained = bool(weights_of(cfg))
    new_bands = flags.cfg_options.get("model.backbone.in_channels", backbone.get("in_channels", 3)) > 3
    if is_from_timm(backbone):
        timm_model = find_timm_model(PREFIX + backbone.arch)
        return StartingModel(
            tuple(timm_model.strides),
            tuple(timm_model.channels),
            pretrained=pretrained,
            parameters=timm_model.parameters,
            new_bands=new_bands,
            token_width=timm_model.token_width,
            is_pooled=bool(backbone.get("pooled")),
        )
    name = name_in(backbone)
    arch_options = backbone.arch if isinstance(backbone.get("arch"), dict) else {}
    widths = backbone.get("widths") or arch_options.get("widths")
    if widths is None:
        widths = find_arch("poolformer_s12" if arch_options else name or backbone.arch).widths
    is_default = name == _DEFAULT_BACKBONE and not flags.backbone and not OPTIONS.keys() & backbone.keys()
    return StartingModel(
        STRIDES,
        tuple(widths),
        name,
        pretrained,
        small=name in SMALL_ARCHS or bool(arch_options),  # stored runs spell a small backbone out
        replaceable=is_default and not pretrained,
        parameters=_count_parameters(backbone),
        new_bands=new_bands,
    )


def _count_parameters(backbone: ConfigDict) -> int:
    with torch.device("meta"):
        built = MODELS.build({**backbone, "init_cfg": None})
    return sum(weight.numel() for weight in built.parameters())


def _freeze(backbone: ConfigDict, frozen_stages: int, plan: Plan) -> None:
    """Freeze the stages that this run's plan says, whatever an earlier run froze."""
    backbone.frozen_stages = frozen_stages
    if type_of(backbone) == "TimmBackbone":  # a few images a step would spoil BatchNorm's statistics
        backbone.norm_eval = plan.held_iters != 0 and not plan.on_gpu


def _put_backbone(recipe: Config, backbone: ConfigDict, plan: Plan) -> None:
    if plan.backbone:
        backbone.update(BACKBONES[plan.backbone])
    if not plan.pretrained:
        let_blocks_start(backbone)
    backbone.out_indices = recipe.model.backbone.get("out_indices", plan.out_indices)
    recipe.model.backbone = backbone


def _take_loaders(cfg: Config, recipe: Config) -> None:
    """Give `cfg` the recipe's loaders and pipelines, around its own data."""
    for split in SPLITS:
        key = f"{split}_dataloader"
        data = datasets(cfg.get(key) or cfg.train_dataloader)[0]
        dataset = datasets(recipe[key])[0]
        how_to_load = {name: dataset[name] for name in ("pipeline", "filter_cfg") if name in dataset}
        dataset.clear()
        dataset.update({name: value for name, value in data.items() if name != "filter_cfg"} | how_to_load)
    for split in SPLITS:
        cfg[f"{split}_dataloader"] = recipe[f"{split}_dataloader"]
