"""--cfg-options. MMEngine would add a misspelt key in silence."""

import inspect
from collections.abc import Collection, Mapping
from copy import deepcopy
from typing import Any

from mmengine import registry
from mmengine.config import Config
from mmengine.runner import Runner
from torch.utils.data import DataLoader

from mmmeta.config.files.origin import LEARNING_RATE, OPTIMIZER
from mmmeta.models import MetaFormer
from mmmeta.models.backbones.arch import OPTIONS
from mmmeta.registry import Lazy
from mmmeta.utils.errors import UserError, suggestion
from mmmeta.utils.nodes import type_of, value_at

TOP_LEVEL = {*inspect.signature(Runner).parameters, "find_unused_parameters", "model_wrapper_cfg", "sync_bn"}
TOP_LEVEL |= {"compile", "activation_checkpointing", "efficient_conv_bn_eval", "tta_model", "tta_pipeline"}
_LOADER = set(inspect.signature(DataLoader).parameters) | {"num_batch_per_epoch"}
# Keys that a builder takes out before it calls the class.
_FOR_THE_BUILDER = {
    "type",
    "_scope_",
    "_delete_",
    "priority",
    "paramwise_cfg",
    "constructor",
    "convert_to_iter_based",
}
_OF_THE_BACKBONE = "model.backbone."
_REGISTRIES = {
    "model": (registry.MODELS, registry.TASK_UTILS),
    "optim_wrapper": (registry.OPTIM_WRAPPERS, registry.OPTIMIZERS),
    "dataloader": (registry.DATASETS, registry.TRANSFORMS, registry.DATA_SAMPLERS),
    "evaluator": (registry.METRICS,),
    "hooks": (registry.HOOKS,),
    "scheduler": (registry.PARAM_SCHEDULERS,),
    "train_cfg": (registry.LOOPS,),
}


def first_options(keys: Collection[str], is_planned: bool) -> list[str]:
    """Return the keys to apply before the data is read, with those inside them, to keep their order."""
    first = [key for key in keys if _says_where_things_are(key, is_planned)]
    return [key for key in keys if any(f"{key}.".startswith(f"{outer}.") for outer in first)]


def _says_where_things_are(key: str, is_planned: bool) -> bool:
    """Say whether an option must be applied before the data is read. All others come after every flag.

    A planned recipe brings loaders, pipelines and filters of its own, so options for those wait for it.
    """
    top, *rest = key.split(".")
    if top.endswith("_dataloader") and is_planned:
        return rest[:1] == ["dataset"] and not {"pipeline", "filter_cfg"} & set(rest)
    if top.endswith("_dataloader"):
        return rest[:1] in ([], ["dataset"]) and ("pipeline" not in rest or rest[-1] == "with_mask")
    return top.endswith("_evaluator") or top in ("work_dir", "resume")


def merge_options(cfg: Config, options: Mapping[str, Any], keys: Collection[str] | None = None) -> None:
    """Apply the options, or those of them that are among `keys`."""
    # Where testing and validation are the same, they stay so: `test` must repeat what `train` ended with.
    followers = []
    for part in ("dataloader", "evaluator"):
        is_same = cfg.get(f"val_{part}") is not None and cfg.get(f"test_{part}") == cfg[f"val_{part}"]
        if is_same and not any(key.startswith(f"test_{part}") for key in options):
            followers.append(part)
    options = {key: value for key, value in options.items() if keys is None or key in keys}
    before = deepcopy(cfg)
    for key, value in options.items():
        try:
            cfg.merge_from_dict({key: deepcopy(value)})
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(f"--cfg-options {key} does not fit the config: {error}") from error
    for key in options:
        _require_known(before, cfg, key)
    _follow_new_optimizer(before, cfg, options)
    for part in followers:
        if cfg[f"val_{part}"] is not None:
            cfg[f"test_{part}"] = deepcopy(cfg[f"val_{part}"])
    if LEARNING_RATE in options and not any(k.startswith("auto_scale_lr") for k in options):
        cfg.merge_from_dict({"auto_scale_lr.enable": False})  # a learning rate given for this run is final


def backbone_options(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options for a backbone that a command takes by its name, with no config."""
    if not all(key.startswith(_OF_THE_BACKBONE) for key in options):
        raise UserError(f"{name} is a backbone. It takes only --cfg-options {_OF_THE_BACKBONE}NAME=VALUE.")
    return {key.removeprefix(_OF_THE_BACKBONE): value for key, value in options.items()}


def _follow_new_optimizer(before: Config, cfg: Config, options: Mapping[str, Any]) -> None:
    """Drop the old optimiser's settings that a new type lacks. The learning rate must then be given too."""
    if f"{OPTIMIZER}.type" not in options:
        return
    optimizer = cfg.optim_wrapper.optimizer
    taken = _parameters(cfg, "optim_wrapper", optimizer) or optimizer.keys()
    stale = [key for key in optimizer if key not in {"type", *taken} and f"{OPTIMIZER}.{key}" not in options]
    if stale and LEARNING_RATE not in options:
        raise UserError(
            f"the config's learning rate of {optimizer.get('lr')} is for "
            f"{type_of(value_at(before, OPTIMIZER))}. Give one for {type_of(optimizer)} with --lr."
        )
    for key in stale:
        del optimizer[key]


def _require_known(before: Config, after: Config, key: str) -> None:
    top, *rest = key.split(".")
    if top not in TOP_LEVEL:
        if top in before:
            raise UserError(
                f"--cfg-options {key} would change nothing: the config only used {top} to fill in other "
                "keys. Set those, or use a flag such as --data or --size."
            )
        raise UserError(f"--cfg-options {key}: a config has no {top}.{suggestion(top, TOP_LEVEL)}")
    old = before.get(top)
    new = after.get(top)
    for depth, name in enumerate(rest):
        if isinstance(old, list | tuple) and isinstance(new, list | tuple) and name.isdecimal():
            old = old[int(name)]
            new = new[int(name)]
        elif not isinstance(old, dict) or not isinstance(new, dict):
            return
        elif name in old:
            old = old[name]
            new = new.get(name)
        else:
            taken = _LOADER if depth == 0 and top.endswith("dataloader") else _parameters(after, top, new)
            hint = suggestion(name, {*old, *(taken or ())}, cutoff=0.6 if taken else 0.85)
            if name not in _FOR_THE_BUILDER and (name not in taken if taken else hint):
                raise UserError(f"--cfg-options {key}: {'.'.join([top, *rest[:depth]])} has no {name}.{hint}")
            return


def _parameters(cfg: Config, top: str, node: Mapping[str, Any]) -> set[str] | None:
    """Return the parameters of the node's class and its parents, if that class can be found."""
    name = node.get("type")
    for root in next((roots for end, roots in _REGISTRIES.items() if top.endswith(end) and name), ()):
        with root.switch_scope_and_registry(cfg.get("default_scope")) as scoped:
            node_class = scoped.get(name) if isinstance(name, str) else name
        if isinstance(node_class, Lazy):
            node_class = node_class.load()
        if inspect.isclass(node_class):
            taken: set[str] = set()
            for parent in node_class.__mro__:
                constructor = vars(parent).get("__init__", object.__init__)
                taken.update(inspect.signature(constructor).parameters)
            if issubclass(node_class, MetaFormer):
                taken.update(OPTIONS)
            if top == "train_cfg":
                taken.update(("accumulate", "devices"))
            return taken
    return None
