"""The next run to try, as a command that can be pasted."""

import shlex
from itertools import count
from pathlib import Path
from statistics import median
from typing import NamedTuple

from mmmeta.evaluation.analysis.findings import WRONG_CLASS, Findings
from mmmeta.evaluation.analysis.objects import FALSE_ALARM, MISSED
from mmmeta.evaluation.analysis.pixels import NEAR_A_BORDER
from mmmeta.flags import LARGEST_SIZE
from mmmeta.report.paths import for_a_command
from mmmeta.report.setting import Setting, as_data_flags
from mmmeta.utils.wording import with_count

_TRANSFORMER = "timm/vit_small_patch14_dinov2.lvd142m"
_MINUTES = 20
_GROWTH = 1.5
_MUCH_SHRUNK = 1.2
_MANY_SUSPECTED = 1 / 3
_SMALL_OBJECT = 32  # pixels, at the model's input


class Step(NamedTuple):
    words: str
    command: str


def against(kind: str, findings: Findings, setting: Setting) -> Step | None:
    """Advise on a kind of error: check the labels, or add pixels where detail was lost."""
    number = next(loss.number for loss in findings.losses if loss.kind == kind)
    suspected = sum(kind == (WRONG_CLASS if item.label else FALSE_ALARM) for item in findings.suspects)
    if setting.length and suspected >= _MANY_SUSPECTED * number:
        words = with_count(
            "{} of them [is|are] among the labels to check. Correct [it|those], and score again:", suspected
        )
        return Step(words, _typed(setting, "test", setting.folder))
    why = None
    if setting.size and kind == MISSED and findings.missed_side:
        side = findings.missed_side * setting.size
        if side < _SMALL_OBJECT:
            why = f"The usual missed object measures only {side:.0f} pixels at the model's input."
    elif setting.size and kind == NEAR_A_BORDER:
        side = median(min(example.size) for example in findings.examples if example.size)
        if side > _MUCH_SHRUNK * setting.size:
            why = f"The model sees images of {side:.0f} pixels shrunk to {setting.size}."
    step = larger(setting) if why else None
    return step._replace(words=f"{why} {step.words}") if step else on_this_data(setting)


def larger(setting: Setting) -> Step | None:
    size = 32 * round(_GROWTH * (setting.size or 0) / 32)
    if not setting.arguments or not 0 < size <= LARGEST_SIZE:
        return None
    return Step(
        "Train on larger images:", _command(setting, f"size{size}", *setting.arguments, "--size", size)
    )


def longer(setting: Setting) -> Step | None:
    if not setting.length:
        return None
    flag, length = setting.length
    return Step("Train for twice as long:", _command(setting, "longer", *setting.arguments, flag, 2 * length))


def on_this_data(setting: Setting) -> Step | None:
    """Advise on a model that is not a run's, and so may never have seen such data."""
    if setting.length or not setting.arguments:
        return None
    return Step("Train on this data:", _command(setting, "trained", *setting.arguments))


def pretrained(setting: Setting) -> Step:
    words = "On photos, ImageNet's weights score far higher. This starts from them:"
    return Step(words, _command(setting, "pretrained", *as_data_flags(setting.trained_on)))


def transformer(setting: Setting) -> Step:
    words = (
        "DINOv2's features score higher on small sets of photos, and take several times as long to predict:"
    )
    arguments = (*as_data_flags(setting.trained_on), "--backbone", _TRANSFORMER, "--minutes", _MINUTES)
    return Step(words, _command(setting, "dinov2", *arguments))


def _command(setting: Setting, suffix: str, *arguments: object) -> str:
    folders = (Path(f"{setting.folder}_{suffix}{number if number > 1 else ''}") for number in count(1))
    folder = next(folder for folder in folders if not folder.exists())
    return _typed(setting, "train", *arguments, "--work-dir", folder)


def _typed(setting: Setting, *arguments: object) -> str:
    words = [
        for_a_command(item, setting.sources) if isinstance(item, Path) else str(item) for item in arguments
    ]
    return shlex.join(["mmmeta", *words])
