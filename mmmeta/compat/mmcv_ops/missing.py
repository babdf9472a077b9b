"""The ops that are not supplied."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from mmmeta.utils.errors import UserError


def missing_op(name: str) -> Callable[..., NoReturn]:
    """Return an op that fails only when it is called, since mmcv asserts every op's name at import."""
    if name.startswith("_"):
        raise AttributeError(name)
    return partial(refuse_op, name)


def refuse_op(name: str, /, *args: Any, **kwargs: Any) -> NoReturn:
    raise UserError(
        f"this model calls the mmcv op {name}, which mmcv-lite lacks and mmmeta does not supply. "
        "Use an environment with a compiled mmcv, such as conda-forge's: micromamba create -n mm -c "
        "conda-forge python=3.11 mmcv=2.2.0 torchvision pip. There, install mmmeta without [all]."
    )
