"""Both ways of loading safely: torch's own, and ours for a torch before 2.6."""

import os
from argparse import Namespace
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer
from safetensors.torch import load_file

from mmmeta import UserError
from mmmeta.cli import main
from mmmeta.config.files.stored import default_checkpoint
from mmmeta.weights import files


@pytest.fixture(autouse=True, params=["this torch's", "an old torch's"])
def loader(request, monkeypatch):
    if request.param == "an old torch's":
        monkeypatch.setattr(files, "_SAFE_LOADING_IS_DEFAULT", False)


@pytest.mark.parametrize("zipped", [True, False])
def test_what_trainers_save_is_read(zipped):
    plain = dict(args=Namespace(lr=0.1), best=np.float32(0.5), milestones=Counter([8, 11]), seen={1})
    saved = dict(
        plain, log=HistoryBuffer([1.0, 3.0], [1, 1]), weight=torch.nn.Parameter(torch.ones(2).bfloat16())
    )
    torch.save(saved, "file.pth", _use_new_zipfile_serialization=zipped)
    found = files.read_checkpoint(Path("file.pth"))
    assert found.pop("log").mean() == 2 and found.pop("weight").tolist() == [1, 1] and found == plain


class Call:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_call_is_refused(zipped):
    torch.save(dict(weight=Call()), "file.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(UserError, match="could run code"):
        files.read_checkpoint(Path("file.pth"))
    assert not Path("ran").exists()


def test_a_work_directory_converts_as_its_checkpoint(best):
    assert main(["convert", str(best), "--out", "of_the_run.safetensors"]) == 0
    assert main(["convert", str(default_checkpoint(best)), "--out", "of_the_file.safetensors"]) == 0
    torch.testing.assert_close(load_file("of_the_run.safetensors"), load_file("of_the_file.safetensors"))
