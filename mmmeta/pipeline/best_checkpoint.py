"""A run is reported by the checkpoint that its user will get."""

from collections.abc import Sequence
from pathlib import Path

from mmengine.dist import barrier
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmmeta.config.files import stored
from mmmeta.engine.runner import bare_model
from mmmeta.engine.side_scores import validate_aside
from mmmeta.utils.log import note
from mmmeta.weights.files import read_checkpoint


def validate_best(runner: Runner, folder: Path, observers: Sequence[Hook]) -> Path | None:
    """Return the run's checkpoint. If it is an earlier one, `observers` see it validated once more."""
    barrier()  # the first process may still be writing it
    path = stored.default_checkpoint(folder)
    if path is None or runner.val_loop is None or not path.name.startswith("best_"):
        return path
    checkpoint = read_checkpoint(path)
    iteration = checkpoint["meta"]["iter"]
    if iteration == runner.iter:
        return path
    note(
        f"The run scored best at iteration {iteration:,}, so {path.name} is its model. --checkpoint "
        "last gives the last."
    )
    bare_model(runner).load_state_dict(checkpoint["state_dict"])
    # The other hooks would log and save it as the last iteration, or swap in averaged weights.
    validate_aside(runner, observers)
    return path
