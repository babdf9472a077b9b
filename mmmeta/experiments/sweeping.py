"""Settings times seeds, as ordinary runs in one folder, which `sweep.json` lists."""

import json
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from mmmeta.config.files import stored
from mmmeta.config.files.reading import find_config, read_config
from mmmeta.datasets.cache import caching
from mmmeta.engine.framework_output import capture_framework_output
from mmmeta.experiments.tables import Row, cost_of
from mmmeta.experiments.timing import inference_times
from mmmeta.pipeline.start import require_same_data
from mmmeta.utils.errors import UserError, first_few
from mmmeta.utils.saving import Folder

RECORD = "sweep.json"
CSV = "results.csv"
LATEX = "results.tex"
CONFIG_CONTENT = "the config's settings"

_LONGEST_NAME = 80


@dataclass(frozen=True)
class Run:
    setting: Mapping[str, str]  # the varied keys and their values
    seed: int
    shared: Mapping[str, str]  # all else that decides its result

    @property
    def folder(self) -> str:
        """It lies below the sweep's."""
        setting = sorted(self.setting.items())  # whichever order the command has them in
        name = ",".join(f"{key.rpartition('.')[2]}={value}" for key, value in setting)
        plain_name = re.sub(r"[^a-z0-9_=,.+-]+", "_", name.lower())[:_LONGEST_NAME] or "as_given"
        if name and plain_name != name:  # two settings must never share a folder
            plain_name += f"_{zlib.crc32(ascii(setting).encode()):08x}"
        return f"{plain_name}/seed_{self.seed}"


def config_digest(config: str) -> str:
    """Return text that changes with the config's settings."""
    settings = read_config(find_config(config)).to_dict()
    return f"{zlib.crc32(ascii(settings).encode()):08x}"


def recorded_runs(folder: Path) -> list[Run]:
    if not (folder / RECORD).is_file():
        return []
    try:
        return [Run(**entry) for entry in json.loads((folder / RECORD).read_bytes())["runs"]]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{folder / RECORD} is not the record of a sweep. Choose another --work-dir."
        ) from error


def record_runs(out: Folder, runs: Sequence[Run]) -> list[Run]:
    """Add the runs to those that began earlier, and return them all. Unlike runs never share a table."""
    begun = [run for run in recorded_runs(out.path) if _has_begun(out.path / run.folder)]
    for earlier in begun:
        is_same_setting = (run for run in runs if run.setting == earlier.setting)
        _require_alike(earlier, next(is_same_setting, runs[0]), out.path)
    with caching(), capture_framework_output(lambda message: None):
        for earlier in {str(run.setting): run for run in begun}.values():
            require_same_data(out.path / earlier.folder)
    every = {run.folder: run for run in (*begun, *runs)}
    for name in every.keys() - {run.folder for run in begun}:
        if _has_begun(out.path / name):
            raise UserError(f"{out.path / name} is not a run of this sweep. Choose another --work-dir.")
    ordered = [*runs, *(run for run in every.values() if run not in runs)]
    out.write(RECORD, json.dumps({"runs": list(map(asdict, ordered))}, indent=2) + "\n")
    return ordered


def _has_begun(folder: Path) -> bool:
    return bool(stored.checkpoints_in(folder) or final_entry(folder))


def _require_alike(earlier: Run, run: Run, folder: Path) -> None:
    differing = [
        key for key in {**earlier.shared, **run.shared} if earlier.shared.get(key) != run.shared.get(key)
    ]
    differing += sorted(earlier.setting.keys() ^ run.setting.keys())
    if earlier.setting.get("config") != run.setting.get("config"):
        differing = [key for key in differing if key != CONFIG_CONTENT]
    if differing:
        differences = first_few(list(dict.fromkeys(differing)))
        raise UserError(
            f"the runs in {folder} differ from these in {differences}. To go on, "
            "give the same command, perhaps with more values or seeds. Otherwise choose another --work-dir."
        )


def caveats_of(folder: Path, runs: Sequence[Run]) -> list[str]:
    """Return what the finished runs say beside their scores, each once."""
    entries = [final_entry(folder / run.folder) or {} for run in runs]
    return list(dict.fromkeys(caveat for entry in entries for caveat in entry.get("caveats", ())))


def final_entry(folder: Path) -> dict[str, Any] | None:
    """Return the validation with which training ended. A later `test` may have been on other data."""
    trainings = [entry for entry in stored.history_in(folder) if entry.get("command") == "train"]
    return trainings[-1] if trainings else None


def rows_of(folder: Path, runs: Sequence[Run]) -> list[Row]:
    by_setting: dict[str, list[Run]] = {}
    for run in runs:
        by_setting.setdefault(json.dumps(run.setting, sort_keys=True), []).append(run)
    rows = []
    models = []  # a finished run of each row
    for seeds in by_setting.values():
        entries = {run.folder: final_entry(folder / run.folder) for run in seeds}
        finished = {name: entry["metrics"] for name, entry in entries.items() if entry}
        models.append(folder / next(iter(finished)) if finished else None)
        cost = cost_of(models[-1]) if models[-1] else None
        rows.append(Row(seeds[0].setting, list(finished.values()), cost, len(seeds) - len(finished)))
    times = inference_times(list(filter(None, models)))
    return [
        replace(row, milliseconds=times.get(model or folder)) for row, model in zip(rows, models, strict=True)
    ]
