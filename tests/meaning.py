"""Whether a stock config still means what its author wrote, once it has our backbone and another length."""

import re
from copy import deepcopy

import torch
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, DefaultScope
from mmengine.structures import BaseDataElement
from support import configured

from mmmeta.config import schedule
from mmmeta.config.files.reading import files_of, find_config, read_config
from mmmeta.utils.nodes import walk

SIDE = 320
MOMENTS = re.compile(r"(val_|save_)?begin|end|T_max|milestones|(val_)?interval|\w+_(epochs?|iters?)")


def faults(name):
    stock, cfg = read_config(find_config(name)), configured(name, backbone="poolformer_s12")
    with DefaultScope.overwrite_default_scope(cfg.default_scope), torch.no_grad():
        found = {
            "rate": wrong_rate(name, stock),
            "strides": wrong_strides(stock, cfg),
            "input": wrong_input(cfg),
        }
    for length in (10, 3000):
        schedule.set_iters(short := deepcopy(stock), length)
        found[f"{length} iterations"] = beyond_the_end(stock, short, length, short.train_cfg.get("epochs", 1))
    if schedule.by_epoch(stock):
        schedule.set_epochs(short := deepcopy(stock), 3, epoch_length=40)
        found["3 epochs"] = beyond_the_end(stock, short, 120, 3)
    return {key: fault for key, fault in found.items() if fault}


def wrong_rate(name, stock):
    named = re.search(r"(\d+)xb(\d+)", " ".join(path.name for path in reversed(files_of(stock))))
    stated = (stock.get("auto_scale_lr") or {}).get("base_batch_size")
    usual = stock.train_dataloader.batch_size * (4 if stock.default_scope == "mmseg" else 8)
    batch = int(named[1]) * int(named[2]) if named else stated or usual
    cfg = configured(name, batch_size=batch)
    rate = cfg.optim_wrapper.optimizer.lr * batch / cfg.auto_scale_lr.base_batch_size
    same_length = schedule.length_of(cfg) == schedule.length_of(stock)
    return None if rate == stock.optim_wrapper.optimizer.lr and same_length else (batch, rate)


def strides_at_the_head(model, side):
    parts = [MODELS.build({k: v for k, v in model.backbone.items() if k not in ("init_cfg", "pretrained")})]
    parts += [MODELS.build(model.neck)] if model.get("neck") else []
    maps = revert_sync_batchnorm(torch.nn.Sequential(*parts)).eval()(torch.zeros(1, 3, side, side))
    return [round(side / x.shape[3]) for x in ([maps] if torch.is_tensor(maps) else maps)]


def wrong_strides(stock, cfg):
    side = torch.tensor(stock.model.backbone.get("img_size") or SIDE).max().item()
    old, new = strides_at_the_head(stock.model, side), strides_at_the_head(cfg.model, side)
    if any(node.get("type") == "LRASPPHead" for node in walk(cfg.model)):  # it resizes to its finer maps
        old, new = old[-1:], new[-1:]
    return None if old == new else (old, new)


def wrong_input(cfg):
    settings = {**(cfg.model.get("data_preprocessor") or cfg.data_preprocessor), "batch_augments": None}
    blue = torch.tensor([255, 0, 0], dtype=torch.uint8).view(3, 1, 1).expand(3, 32, 32)
    pixel = MODELS.build(settings)(
        dict(inputs=[blue], data_samples=[BaseDataElement()] if cfg.default_scope == "mmseg" else None)
    )["inputs"][0, :, 0, 0]
    wanted = (torch.tensor([0, 0, 1]) - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    return None if torch.allclose(pixel, wanted, atol=1e-3) else pixel.tolist()


def beyond_the_end(stock, cfg, iters, epochs):
    """Any key that sounds like a moment, known to the product or not."""
    in_epochs, late = schedule.by_epoch(cfg), []
    saving = cfg.get("default_hooks", {}).get("checkpoint")
    never = stock.train_cfg.get("val_begin", 0) > schedule.length_of(stock)
    for node in walk([cfg.train_cfg, cfg.get("param_scheduler"), cfg.get("custom_hooks"), saving, cfg.model]):
        changes = [("interval", number) for pair in node.get("dynamic_intervals") or () for number in pair]
        for key, value in [*node.items(), *changes]:
            if not MOMENTS.fullmatch(str(key)) or isinstance(value, bool) or (key == "val_begin" and never):
                continue
            if key == "interval" and node is not saving and node is not cfg.train_cfg:
                continue  # a hook's rhythm, such as EMA's or a check's
            own_unit = in_epochs if node is cfg.train_cfg else node.get("by_epoch", True)
            end = epochs if "epoch" in key or (own_unit and "iter" not in key) else iters
            starts = key in ("begin", "milestones") or key.endswith("_epoch")
            late += [(key, value)] if torch.tensor(value).max() > end - starts else []
    return late
