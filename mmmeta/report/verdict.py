"""The few findings that matter most, in words, each with what to do about it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmmeta.evaluation.analysis.findings import Findings
from mmmeta.evaluation.analysis.pixels import NEAR_A_BORDER
from mmmeta.report import advice
from mmmeta.report.plots import Curve
from mmmeta.report.setting import Setting
from mmmeta.utils.wording import amount, with_count

_FEW_IMAGES = 50
_LOPSIDED = 0.8  # one class's share, beyond which any accuracy looks good
_NOTICEABLE = 0.01  # of full marks
_CLEAR = 0.02  # of full marks, as a change of the score over a run
_HARDLY_ANY = 0.05  # of full marks
_ABOUT_HALF = 0.6  # of a run's steps, since --minutes moves its validations
_WEAK = 0.8  # of full marks; a class or a model above it needs no remark
_MOSTLY_IN_ONE_IMAGE = 0.5
_OF_EDGES = ("poor box", "poor mask", "duplicate", NEAR_A_BORDER)
_LOOSE = 0.5  # AP75 over AP50
_STANDARD_DEVIATIONS = 1.96  # hold 95% of a normal distribution


class Remark(NamedTuple):
    text: str
    examples: Mapping[str, Any] | None = None  # the gallery's filter that shows them
    step: advice.Step | None = None


def remarks(
    findings: Findings | None,
    classes: Sequence[str],
    scores: Mapping[str, float | None],
    curve: Curve,
    full_marks: float,
    setting: Setting,
) -> list[Remark]:
    """Return the verdict. `scores` start with the main one."""
    lines = []
    if findings:
        lines += [
            *_of_the_costliest(findings, full_marks, setting),
            *_of_classes(findings, classes, full_marks),
        ]
    lines += [*_of_the_fit(scores, setting), *_of_training(curve, full_marks, setting)]
    is_weak = (next(iter(scores.values()), None) or 0) < _WEAK * full_marks
    if is_weak and setting.trained_on and setting.is_from_scratch:
        lines.append(Remark("The model was trained from scratch.", step=advice.pretrained(setting)))
    elif is_weak and setting.lacks_a_transformer and findings and _mistakes_what_things_are(findings):
        text = "Most errors are in telling what things are, where stronger starting weights help."
        lines.append(Remark(text, step=advice.transformer(setting)))
    # A command is given once, where it first applies.
    commands = [line.step and line.step.command for line in lines]
    return [
        line._replace(step=None) if commands[index] in commands[:index] else line
        for index, line in enumerate(lines)
    ]


def certainty(findings: Findings, score: float, full_marks: float) -> str:
    images = len(findings.examples)
    margin = _STANDARD_DEVIATIONS * findings.spread
    low = shown(max(score - margin, 0), full_marks)
    high = shown(min(score + margin, full_marks), full_marks)
    if low == high:
        what = "Resampling [this one image|these {} images] does not move the score"
        return f"{with_count(what, images)}, so how sure it is cannot be told."
    line = f"On other such images, expect {low} to {high}: a 95% interval, from resampling these {images:,}."
    return f"{line} With so few, the interval itself is rough." if images < _FEW_IMAGES else line


def commonest_answer(findings: Findings, classes: Sequence[str]) -> Iterator[str]:
    """Say what a model that has learnt nothing would get right, if this one does hardly better."""
    total = findings.counts.sum()
    if findings.cut or not total:  # a detector has no such answer
        return
    label = int(findings.counts.argmax())
    by_guessing = findings.counts[label] / total
    by_the_model = findings.confusion.trace() / total
    if by_the_model < by_guessing + _NOTICEABLE or by_guessing >= _LOPSIDED:
        yield (
            f"Always answering “{classes[label]}” would get {by_guessing:.1%} of these {findings.unit} "
            f"right, and the model gets {by_the_model:.1%}."
        )


def _mistakes_what_things_are(findings: Findings) -> bool:
    """Say whether that costs more than their edges do, which a transformer's coarse cells do not mend."""
    of_edges = sum(loss.lost for loss in findings.losses if loss.kind in _OF_EDGES)
    return 2 * of_edges < sum(loss.lost for loss in findings.losses)


def _of_the_costliest(findings: Findings, full_marks: float, setting: Setting) -> Iterator[Remark]:
    worst = max(findings.losses, key=lambda loss: loss.lost)
    if worst.lost >= _NOTICEABLE * full_marks:
        text = (
            f"The costliest error is “{worst.kind}”: {worst.meaning}. "
            f"{with_count('There [is|are] {}, and without [it|them]', worst.number)} {findings.score} would "
            f"be {shown(worst.lost, full_marks)} higher."
        )
        yield Remark(text, {"kind": worst.kind}, advice.against(worst.kind, findings, setting))


def _of_classes(findings: Findings, classes: Sequence[str], full_marks: float) -> Iterator[Remark]:
    scores = np.where(findings.counts > 0, np.nan_to_num(findings.class_scores), np.inf)
    label = int(scores.argmin())
    if np.isfinite(scores).sum() > 1 and scores[label] < _WEAK * full_marks:
        text = (
            f"The weakest class is “{classes[label]}”, whose {class_score_title(findings.class_score)} is "
            f"{shown(scores[label], full_marks)}."
        )
        count = findings.counts[label]
        most = findings.most_in_an_image[label]
        if findings.unit != "images" and count > 1 and most > _MOSTLY_IN_ONE_IMAGE * count:
            text += (
                f" {most:,} of its {count:,} {findings.unit} are in one image, so that figure says little."
            )
        else:
            text += f" It is in {findings.images[label]:,} of the images."
        yield Remark(text, {"label": label})
    for pair in findings.pairs[:1]:
        true, taken = pair.cell
        if pair.number > 1 and pair.lost >= _NOTICEABLE * full_marks:
            text = (
                f"The costliest mix-up is “{classes[true]}” taken for “{classes[taken]}”, in "
                f"{pair.number:,} of its {findings.counts[true]:,} {findings.unit}. Check that their labels "
                "follow one rule."
            )
            yield Remark(text, {"cell": pair.cell})


def _of_the_fit(scores: Mapping[str, float | None], setting: Setting) -> Iterator[Remark]:
    main = next(iter(scores), "")
    loose = scores.get(f"{main}_50")
    close = scores.get(f"{main}_75")
    if loose and close is not None and loose >= _LOOSE and close < _LOOSE * loose:
        text = f"Objects are found, but fitted loosely: AP50 is {loose:.3f}, and AP75 only {close:.3f}."
        yield Remark(text, step=advice.larger(setting))


def _of_training(curve: Curve, full_marks: float, setting: Setting) -> Iterator[Remark]:
    """Say whether to train longer. What the second half of a run gained, twice its length may gain again."""
    first_half = [score for step, score in curve.points if step <= _ABOUT_HALF * curve.points[-1][0]]
    if not first_half:
        return
    best = max(score for _, score in curve.points)
    last = curve.points[-1][1]
    halfway = first_half[-1]
    score = (
        f"On a fixed sample of {amount(curve.sample, 'validation image')}, the score"
        if curve.sample
        else "The score"
    )
    change = f"from {shown(halfway, full_marks)} to {shown(last, full_marks)} in the second half of the run"
    if best < _HARDLY_ANY * full_marks:
        text = f"{score} never passed {shown(best, full_marks)}: the model has hardly begun to learn."
        yield Remark(text, step=advice.longer(setting))
    elif last - halfway >= _CLEAR * full_marks:
        yield Remark(f"{score} rose {change}, so a longer one should gain.", step=advice.longer(setting))
    elif best - last >= _CLEAR * full_marks:
        fall = f"from {shown(best, full_marks)} to {shown(last, full_marks)}"
        yield Remark(f"{score} fell {fall} by the end of the run, so a longer one is unlikely to help.")
    else:
        yield Remark(f"{score} went {change}, so a longer one would gain little.")


def class_score_title(name: str) -> str:
    return {"bbox AP": "box AP", "segm AP": "mask AP"}.get(name, name)


def shown(score: float, full_marks: float) -> str:
    return f"{score:.3f}" if full_marks == 1 else f"{score:.1f}"
