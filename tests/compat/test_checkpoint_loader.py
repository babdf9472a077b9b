import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader


@pytest.mark.parametrize("numpy_module", [b"numpy._core", b"numpy.core"])
@pytest.mark.recent
def test_mmengine_opens_its_own_checkpoints_and_torch_stays_strict(numpy_module):
    content = dict(history=HistoryBuffer([1.0, 3.0], [1, 1]), score=np.float64(0.5))
    torch.save(content, "run.pth", _use_new_zipfile_serialization=False)
    Path("run.pth").write_bytes(Path("run.pth").read_bytes().replace(b"numpy._core", numpy_module))
    loaded = CheckpointLoader.load_checkpoint("run.pth")
    assert loaded["history"].statistics("mean") == 2 and loaded["score"] == 0.5
    with pytest.raises(pickle.UnpicklingError):
        torch.load("run.pth")


@pytest.mark.recent
def test_what_the_user_allowed_stays_allowed():
    torch.save({}, "empty.pth")
    with torch.serialization.safe_globals([np.ndarray]):
        CheckpointLoader.load_checkpoint("empty.pth")
        assert np.ndarray in torch.serialization.get_safe_globals()
