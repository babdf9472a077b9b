"""`mmmeta train` and `mmmeta test` as functions. Each flag is an argument, with _ for -."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NoReturn

from mmmeta.cli import test as test_command
from mmmeta.cli import train as train_command
from mmmeta.cli.arguments import flags_from
from mmmeta.cli.run_display import RunDisplay
from mmmeta.errors import UserError, suggestion
from mmmeta.training import run as running
from mmmeta.training.run import Outcome


def train(config: str | os.PathLike[str] | None = None, **flags: Any) -> Outcome:
    """For example `train(data="cells", minutes=20)`. `cfg_options` is a dict."""
    args = _parsed(train_command, [] if config is None else [config], flags)
    with RunDisplay() as display:
        return running.train(args.config, flags_from(args), [display], display.say)


def evaluate(
    run: str | os.PathLike[str], checkpoint: str | os.PathLike[str] | None = None, **flags: Any
) -> Outcome:
    args = _parsed(test_command, [run], {"checkpoint": checkpoint, **flags})
    with RunDisplay() as display:
        return running.evaluate(args.run, args.checkpoint, flags_from(args), [display], display.say)


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(message)


def _parsed(command: ModuleType, places: list[Any], flags: Mapping[str, Any]) -> Namespace:
    """The command's own parser checks the values."""
    command.add_arguments(parser := _Parser(allow_abbrev=False))
    parser.add_argument("--overwrite", action="store_true")
    actions, words = {action.dest: action for action in parser._actions if action.option_strings}, []
    as_given = {name: flags[name] for name in ("cfg_options", "classes") if flags.get(name)}
    if not isinstance(as_given.get("cfg_options", {}), Mapping):
        raise UserError('cfg_options must be a dict, such as {"optim_wrapper.optimizer.lr": 1e-3}.')
    for name, value in flags.items():
        if name not in actions or name == "help":
            raise UserError(f"there is no argument {name!r}.{suggestion(name, actions)}")
        flag, values = actions[name].option_strings[0], value if isinstance(value, list | tuple) else [value]
        if name in ("cfg_options", "classes") or value is None or value is False:
            continue
        if value is True:
            words.append(flag)
        elif actions[name].nargs is None:
            words += [f"{flag}={item}" for item in values]
        else:
            words += [flag, *map(str, values)]
    args = parser.parse_args([*words, *["--"] * bool(places), *map(os.fspath, places)])
    if isinstance(as_given.get("classes"), str):
        as_given["classes"] = [as_given["classes"]]
    return Namespace(**vars(args) | as_given)
