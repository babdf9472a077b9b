"""Fault: mmdet 3.3 asks every dense head for its `loss_cls` when it predicts, and SSD's has none."""

from functools import wraps
from types import ModuleType
from typing import Any


def repair(module: ModuleType) -> None:
    build = module.SSDHead.__init__

    @wraps(build)
    def build_whole(head: Any, *args: Any, **kwargs: Any) -> None:
        build(head, *args, **kwargs)
        head.loss_cls = getattr(head, "loss_cls", None)

    module.SSDHead.__init__ = build_whole
