"""The flags that several commands share."""

import math
import re
from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmmeta.config.request import Flags


LARGEST_SIZE = 8192


def whole_number(lowest: int, highest: int = 2**31 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not lowest <= int(text) <= highest:
            raise ArgumentTypeError(f"expected a whole number from {lowest} to {highest}, not {text!r}")
        return int(text)

    return parse


def number(lowest: float, highest: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with suppress(ValueError):
            if lowest <= float(text) <= highest:
                return float(text)
        raise ArgumentTypeError(f"expected a number from {lowest:g} to {highest:g}, not {text!r}")

    return parse


def add_classes_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--classes",
        nargs="+",
        metavar="NAME",
        help="label maps: the names of the values; objects: the classes to keep",
    )


class _SetRange(Action):
    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, option_string: Any = None
    ) -> None:
        if not -math.inf < values[0] < values[1] < math.inf:
            parser.error(f"--range takes a lower and then a higher number, not {values[0]:g} {values[1]:g}")
        setattr(namespace, self.dest, tuple(values))


def add_range_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--range",
        nargs=2,
        type=float,
        action=_SetRange,
        metavar=("LOW", "HIGH"),
        help="the values of a deep image that become black and white (default: from the training data)",
    )


def add_model_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--backbone", metavar="NAME", help="swap the backbone for one from `mmmeta list`, or for timm/NAME")
    add(
        "--size",
        type=whole_number(32, LARGEST_SIZE),
        metavar="N",
        help="detectors: the longer side; segmentors: the crop, and the shorter side at test time",
    )
    add(
        "--tile",
        type=whole_number(32, LARGEST_SIZE),
        metavar="N",
        help="work on N x N pieces of each image; a run remembers it",
    )
    add(
        "--max-detections",
        type=whole_number(1, 100_000),
        metavar="N",
        help=(
            "the most detections an image or tile (default: the config's, or more for crowded training data)"
        ),
    )
    add(
        "--cfg-options",
        nargs="+",
        action=_AddOptions,
        metavar="KEY=VALUE",
        help="override the config, after all other flags",
    )


def add_run_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "run", metavar="RUN", help="a work directory, an exported file, or a config with --checkpoint"
    )
    parser.add_argument("--checkpoint", metavar="best|last|FILE", help="default: last")
    add_model_flags(parser)


def add_data_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", type=Path, metavar="PATH", help="the data set's folder, its data.yaml, or a COCO file")
    add_range_flag(parser)
    add_classes_flag(parser)
    add(
        "--batch-size",
        type=whole_number(1),
        metavar="N",
        help="train: images a process, and the learning rate follows; test: the most in one pass",
    )
    add(
        "--work-dir",
        type=Path,
        metavar="DIR",
        help="where results go (default: in work_dirs, by the config's or data's name)",
    )
    add("--amp", action="store_true", help="mixed precision: bfloat16, or float16 on a GPU without it")
    add("--compile", action="store_true", help="torch.compile the backbone; needs a C++ compiler")
    add("--seed", type=whole_number(0), metavar="N", help="random seed (default: a new one)")
    add(
        "--launcher",
        choices=["none", "pytorch", "slurm", "mpi"],
        help="default: pytorch under torchrun, else none",
    )
    add("--local-rank", "--local_rank", type=int, help=SUPPRESS)  # torch.distributed.launch passes it


class _AddOptions(Action):
    """MMEngine's action forgets earlier uses of the flag, and crashes on a missing `=`."""

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, option_string: Any = None
    ) -> None:
        from mmengine.config import DictAction

        for value in values:
            earlier = getattr(namespace, self.dest) or {}
            if re.search(r"[=\[(, ](dict\(|\{['\"])", value):  # MMEngine would take it for text
                parser.error(
                    f"--cfg-options takes no dicts, as in {value!r}. Set each key, such as "
                    "param_scheduler.0.end=100, or write the dict in a config file."
                )
            try:
                DictAction([], self.dest)(parser, namespace, [value])
            except (ValueError, AssertionError, RecursionError):
                parser.error(f"--cfg-options takes KEY=VALUE with balanced brackets, not {value!r}")
            setattr(namespace, self.dest, {**earlier, **getattr(namespace, self.dest)})


def flags_from(args: Namespace) -> "Flags":
    from mmmeta.config.request import Flags
    from mmmeta.data.class_lists import names_from

    given = {field.name: getattr(args, field.name, None) for field in fields(Flags)}
    given["classes"] = names_from(given["classes"] or ())
    return Flags(**{name: value for name, value in given.items() if value is not None})
