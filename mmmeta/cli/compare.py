"""Put runs side by side: their scores, time, size, and the settings that differ."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmmeta.utils.console import new_console, say, table
from mmmeta.utils.errors import UserError

if TYPE_CHECKING:
    from mmmeta.experiments.tables import Row

_MOST_SETTINGS = 40
_MOST_LABELS = 3  # where more settings differ, a row is named after its first run
_SAID_ELSEWHERE = ("param_scheduler", "mmmeta.format", "processes", "train_dataloader.dataset.metainfo")


@dataclass(frozen=True)
class _Run:
    folder: Path
    metrics: dict[str, float | None]
    facts: dict[str, str]
    settings: dict[str, str]

    @property
    def scored_on(self) -> tuple[str | None, ...]:
        return tuple(map(self.facts.get, ("scored on", "images", "max detections", "test-time augmentation")))


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="work directories, or a sweep's folder"
    )
    parser.add_argument(
        "--all", action="store_true", help=f"every setting that differs, not just {_MOST_SETTINGS}"
    )
    parser.add_argument(
        "--csv", type=Path, metavar="FILE", help="write the table by setting, with all scores"
    )
    parser.add_argument("--latex", type=Path, metavar="FILE", help="write the table by setting, for a paper")


def run(args: Namespace) -> None:
    from mmmeta.experiments import sweeping, tables
    from mmmeta.utils.saving import NamedFile

    forms = [(args.csv, tables.as_csv), (args.latex, tables.as_latex)]
    files = [(NamedFile(path, overwrite=args.overwrite), form) for path, form in forms if path]
    folders = list({folder.resolve(): folder for folder in args.runs}.values())  # no run counts twice
    sweeps = [folder for folder in folders if (folder / sweeping.RECORD).is_file()]
    runs = [_read(folder) for folder in folders if folder not in sweeps]
    if runs:
        _show_scores(runs)
        _show_settings(runs, args.all)
    rows = _rows_by_setting(runs)
    for folder in sweeps:
        label = {"sweep": str(folder)} if len(folders) > 1 else {}
        for row in sweeping.rows_of(folder, sweeping.recorded_runs(folder)):
            rows.append(replace(row, setting={**label, **row.setting}))
    header, *body = tables.text_rows(rows)
    new_console().print(table(header, body))
    for file, form in files:
        file.save(form(rows))


def _show_scores(runs: Sequence[_Run]) -> None:
    new_console().print(table(("", *(str(run.folder) for run in runs)), _rows([run.facts for run in runs])))
    if len({run.scored_on for run in runs}) > 1:
        say(
            "These were not all scored on the same data with the same --max-detections and --tta, so their "
            "scores may not compare."
        )


def _show_settings(runs: Sequence[_Run], every_one: bool) -> None:
    differing = _differing([run.settings for run in runs])
    shown = differing if every_one else differing[:_MOST_SETTINGS]
    header = ("setting", *(str(run.folder) for run in runs))
    new_console().print(table(header, sorted(shown)) if shown else "No setting differs.")
    if len(shown) < len(differing):
        say(f"{len(differing) - len(shown)} more settings differ. --all shows them.")


def _differing(settings: Sequence[dict[str, str]]) -> list[list[str]]:
    differing = []
    for row in _rows(settings):
        values = {value for value, column in zip(row[1:], settings, strict=True) if column}
        if len(values) > 1:
            differing.append(row)
    # What all of them state says more than the inner settings of a part that only some have.
    return sorted(
        differing, key=lambda row: (row[0].startswith(_SAID_ELSEWHERE), "-" in row, row[0].count("."))
    )


def _rows_by_setting(runs: Sequence[_Run]) -> list["Row"]:
    """Return a row for each setting. Runs that differ only in their seed share one."""
    from mmmeta.experiments.tables import Row, cost_of

    groups: dict[str, list[_Run]] = {}
    for run in runs:
        unseeded = {key: value for key, value in run.settings.items() if key != "seed"}
        groups.setdefault(repr((sorted(unseeded.items()) or run.folder, run.scored_on)), []).append(run)
    firsts = [group[0] for group in groups.values()]
    keys = [row[0] for row in _differing([run.settings for run in firsts]) if row[0] != "seed"]
    labels = [{key: run.settings.get(key, "-").strip("'") for key in keys} for run in firsts]
    if not 0 < len(keys) <= _MOST_LABELS or len(set(map(repr, labels))) < len(labels):
        labels = [{"run": str(run.folder)} for run in firsts]
    return [
        Row(label, [run.metrics for run in group], cost_of(group[0].folder))
        for label, group in zip(labels, groups.values(), strict=True)
    ]


def _rows(columns: Sequence[dict[str, str]]) -> list[list[str]]:
    keys = dict.fromkeys(key for column in columns for key in column)
    return [[key, *(column.get(key, "-") for column in columns)] for key in keys]


def _read(folder: Path) -> _Run:
    import json

    from mmmeta.config.files import stored
    from mmmeta.config.files.reading import read_config
    from mmmeta.config.initial_weights import start_in_words
    from mmmeta.engine.checkpoints.resume import settings_of

    history = stored.history_in(folder)
    config = folder / stored.CONFIG
    if not history and (folder / stored.METRICS).is_file():  # a release that kept no history
        history = [{"metrics": json.loads((folder / stored.METRICS).read_bytes())}]
    if not history:
        raise UserError(f"{folder} holds no scores. Give the work directory of a finished `train` or `test`.")
    latest = history[-1]
    trainings = [entry for entry in history if entry.get("command") == "train"]
    facts: dict[str, Any] = {
        key: None if value in (None, -1) else f"{value:.3f}" for key, value in latest["metrics"].items()
    }
    checkpoint = stored.last_checkpoint(folder)
    seconds = sum(entry.get("seconds", 0) for entry in trainings)
    facts |= {
        "scored on": " ".join(filter(None, [latest.get("labels"), latest.get("subset")])),
        "images": latest.get("images"),
        "max detections": latest.get("max_detections"),
        "test-time augmentation": latest.get("tta") and "yes",
        "checkpoint": Path(latest.get("checkpoint") or "").name,
        "best threshold": latest.get("score_threshold"),
        "minutes of training": seconds and f"{seconds / 60:.1f}",
        "M parameters": latest.get("parameters") and f"{latest['parameters'] / 1e6:.2f}",
        "MB a checkpoint": checkpoint and f"{checkpoint.stat().st_size / 1e6:.1f}",
    }
    settings = {}
    if stored.is_saved_run(folder):
        cfg = read_config(config)
        settings = settings_of(cfg) | {"seed": str((cfg.get("randomness") or {}).get("seed", "drawn"))}
        settings |= {"weights": start_in_words(cfg)}
        settings |= {"custom_hooks": ", ".join(hook["type"] for hook in cfg.get("custom_hooks") or ())}
    return _Run(
        folder, latest["metrics"], {key: str(value) for key, value in facts.items() if value}, settings
    )
