"""Write mmmeta/api.pyi, from which editors and type checkers learn the public functions' parameters."""

import inspect
import subprocess
import sys
from pathlib import Path
from textwrap import indent

from mmmeta import api

STUB = Path(__file__).parents[1] / "mmmeta" / "api.pyi"
FUNCTIONS = (api.inspect, api.train, api.train_since, api.evaluate, api.predict, api.export)
START = """\
# Written by scripts/write_stub.py, from api.py and flags.py.
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from mmmeta.exporting.forms import Exported
from mmmeta.pipeline.inspecting import Inspection
from mmmeta.pipeline.outcome import Outcome
from mmmeta.pipeline.predicting import Predictions

PathLike: TypeAlias = str | os.PathLike[str]
"""


class Text(str):
    """An annotation, which is written without quotes."""

    __repr__ = str.__str__


def definition_of(function):
    signature = inspect.signature(function)
    parameters = [
        item.replace(annotation=Text(item.annotation)) if isinstance(item.annotation, str) else item
        for item in signature.parameters.values()
    ]
    signature = signature.replace(
        parameters=parameters, return_annotation=Text(signature.return_annotation.__name__)
    )
    docstring = indent(f'"""{inspect.getdoc(function)}\n"""', "    ")
    return f"def {function.__name__}{signature}:\n{docstring}\n".replace("typing.", "")


def stub_text():
    text = "\n".join([START, *map(definition_of, FUNCTIONS)])
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(STUB)]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


if __name__ == "__main__":
    STUB.write_text(stub_text())
