"""Give a public function its command's flags as keyword parameters, which are declared in `flags.py` alone.

Editors and type checkers read the same parameters from `api.pyi`, which `scripts/write_stub.py` writes.
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from textwrap import fill
from typing import Any, TypeVar

from mmmeta.flags import Flag, flags_of, takes_cfg_options

_Function = TypeVar("_Function", bound=Callable[..., Any])
_CFG_OPTIONS = "keys of the config and their values, which are set after all other arguments"


def with_flags_of(command: str) -> Callable[[_Function], _Function]:
    """Put the flags in place of `**flags` in a function's signature, and add their help to its docstring."""

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        *parameters, _ = signature.parameters.values()
        flags = {name: flag for name, flag in flags_of(command).items() if name not in signature.parameters}
        helps = {name: flag.help for name, flag in flags.items()}
        for name, flag in flags.items():
            parameters.append(_keyword(name, _annotation(flag), False if flag.is_switch else None))
        if takes_cfg_options(command):
            parameters.append(_keyword("cfg_options", "Mapping[str, Any] | None", None))
            helps["cfg_options"] = _CFG_OPTIONS
        function.__signature__ = signature.replace(parameters=parameters)

        lines = [
            fill(f"{name}: {text}", 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
            for name, text in helps.items()
        ]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Keyword Args:", *lines])
        return function

    return decorate


def _keyword(name: str, annotation: str, default: object) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _annotation(flag: Flag) -> str:
    if flag.is_switch:
        return "bool"
    if flag.choices:
        one = f"Literal{list(flag.choices)}"
    elif "PATH" in (flag.metavar or "") or flag.parse is Path:
        one = "PathLike"
    else:
        returned = str if flag.parse is str else inspect.signature(flag.parse).return_annotation
        one = getattr(returned, "__name__", str(returned))
    if flag.nargs == 2:
        return f"tuple[{one}, {one}] | None"
    return f"{one} | Sequence[{one}] | None" if flag.combine else f"{one} | None"
