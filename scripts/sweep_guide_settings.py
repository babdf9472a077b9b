"""Take each setting of tests/guides.py through train, test, --tta, predict and export, on a toy model.

Prints a line of JSON for each, with the commands that refused it. Name models or settings to try only those.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from guides import SETTINGS, try_setting

if __name__ == "__main__":
    for model, name in SETTINGS:
        if {model, name} & set(sys.argv[1:] or [name]):
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                print(json.dumps([model, name, try_setting(model, name)]), flush=True)
                os.chdir(Path(__file__).parent)
