import io
import re

import pytest
from rich.console import Console
from support import mentions, toy_train

from mmmeta.utils.progress import Progress
from mmmeta.utils.wording import amount, with_count


@pytest.mark.parametrize("terminal", [False, True])
def test_a_pipe_gets_a_few_lines_and_a_terminal_a_bar(terminal):
    console = Console(file=io.StringIO(), force_terminal=terminal, width=100, _environ={})
    progress = Progress(console, "train", 1000, done=499)
    for done in range(500, 1001):
        progress.update(done, "loss 0.5 ")
    progress.close()
    text = console.file.getvalue()
    assert "train [ 50%]" in text and "1000/1000  loss 0.5" in text and ("━" in text) == terminal
    assert terminal or len(text.splitlines()) == 2


def test_a_count_agrees_with_its_words():
    assert [amount(count, "class") for count in (0, 1, 1200)] == ["0 classes", "1 class", "1,200 classes"]
    assert with_count("{} [box is|boxes are] in [a]", 1) == "1 box is in [a]"
    assert with_count("{} [box is|boxes are] in [a]", 2) == "2 boxes are in [a]"


def test_the_line_has_each_loss_the_rate_and_the_pace(coco, capsys):
    options = ["param_scheduler=None", "optim_wrapper.paramwise_cfg.custom_keys.backbone.lr_mult=0.1"]
    assert toy_train("retinanet_poolformer_s12", coco, "--lr", 0.003, options=options) == 0
    line = [line for line in capsys.readouterr().out.splitlines() if line.startswith("train")][-1]
    total, of_classes, of_boxes = map(
        float, re.search(r"loss (\S+) \(cls (\S+), bbox (\S+)\)", line).groups()
    )
    assert total == pytest.approx(of_classes + of_boxes, abs=0.002) and mentions(
        line, "lr", 0.003, "s a step"
    )
